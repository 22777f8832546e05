/* libclang, found at run time, and what its cursors are asked most. */
#ifndef OT_FOOTPRINT_LIBCLANG_H
#define OT_FOOTPRINT_LIBCLANG_H

#include "footprint/footprint.h"

#include <clang-c/Index.h>

#define CLANG_CALLS(X)              \
    X(createIndex)                  \
    X(toggleCrashRecovery)          \
    X(parseTranslationUnit2)        \
    X(disposeTranslationUnit)       \
    X(getTranslationUnitCursor)     \
    X(getInclusions)                \
    X(getFileContents)              \
    X(getLocationForOffset)         \
    X(getNumDiagnostics)            \
    X(getDiagnostic)                \
    X(getDiagnosticSeverity)        \
    X(getDiagnosticLocation)        \
    X(formatDiagnostic)             \
    X(disposeDiagnostic)            \
    X(getCString)                   \
    X(disposeString)                \
    X(visitChildren)                \
    X(isExpression)                 \
    X(isStatement)                  \
    X(isCursorDefinition)           \
    X(Cursor_isNull)                \
    X(equalCursors)                 \
    X(getCursorSpelling)            \
    X(getCursorPrettyPrinted)       \
    X(getCursorExtent)              \
    X(getCursorLocation)            \
    X(getRangeStart)                \
    X(getRangeEnd)                  \
    X(getFileLocation)              \
    X(Location_isInSystemHeader)    \
    X(getCursorReferenced)          \
    X(getCursorDefinition)          \
    X(getCursorSemanticParent)      \
    X(getCursorType)                \
    X(getCursorResultType)          \
    X(Cursor_getNumArguments)       \
    X(Cursor_getArgument)           \
    X(Cursor_getVarDeclInitializer) \
    X(Cursor_getOffsetOfField)      \
    X(Cursor_Evaluate)              \
    X(EvalResult_getKind)           \
    X(EvalResult_getAsLongLong)     \
    X(EvalResult_getAsDouble)       \
    X(EvalResult_dispose)           \
    X(getCanonicalType)             \
    X(getTypeSpelling)              \
    X(getTypeDeclaration)           \
    X(getEnumDeclIntegerType)       \
    X(getPointeeType)               \
    X(getElementType)               \
    X(getNumElements)               \
    X(getAddressSpace)              \
    X(isConstQualifiedType)         \
    X(Type_getSizeOf)               \
    X(Type_getOffsetOf)             \
    X(Type_visitFields)

extern struct clang_calls {
#define X(name) __typeof__(clang_##name) *(name);
    CLANG_CALLS(X)
#undef X
    CXIndex index;
    const char *headers; /* the folder with opencl-c-base.h */
} ot_clang;

/* One thread at a time uses libclang. */
void ot_clang_lock(void);
void ot_clang_unlock(void);

typedef ARRAY(CXCursor) cursor_list;

/* Offsets in the source. */
struct span {
    uint32_t start, end;
};

/* The caller releases the list. */
cursor_list ot_cursor_children(CXCursor cursor);
/* Gives how many children are expressions or statements, and the first `room` of them. */
uint32_t ot_cursor_operands(CXCursor cursor, CXCursor *operands, uint32_t room);
/* An operand of a cast comes after those of its type. The cursor itself if it has none. */
CXCursor ot_cursor_last_operand(CXCursor cursor);
uint32_t ot_location_offset(CXSourceLocation location);
struct span ot_cursor_span(CXCursor cursor);
/* Where a declaration's name is. */
uint32_t ot_cursor_offset(CXCursor cursor);
CXType ot_cursor_type(CXCursor cursor);

enum { CURSOR_NAME_BYTES = 256 };

void ot_cursor_name(CXCursor cursor, char name[CURSOR_NAME_BYTES]);
/* Disposes of the string. */
void ot_text_add_clang(struct text *text, CXString string);

/* In expansion.c: a source with no macros or includes. */
struct kernel_source {
    CXTranslationUnit unit;
    char *text;
    const char *standard; /* the option that it was parsed with */
    uint32_t pointer_bytes;
};

#endif
