// usage: node query.js ENGINE_FOLDER TRACE SQL...
// Loads a trace with the WebAssembly trace processor of Perfetto's viewer, and prints the one value
// that each query gives. The engine expects to be a web worker, and speaks protocol buffers.
'use strict';
const fs = require('fs'), path = require('path'), vm = require('vm');
const [folder, trace, ...queries] = process.argv.slice(2);

const varint = n => n < 128 ? [n] : [n & 127 | 128, ...varint(n >>> 7)];
const field = (number, bytes) =>
    Buffer.concat([Buffer.from([...varint(number << 3 | 2), ...varint(bytes.length)]), bytes]);

// The numbers are those of TraceProcessorRpc, in Perfetto's trace_processor.proto.
const APPEND = 1, FINALIZE = 2, QUERY = 3, METHOD = 2, TRACE_DATA = 101, QUERY_ARGS = 103;
const replies = [], port = {postMessage: bytes => replies.push(bytes)};

function call(method, ...fields) {
    const message = Buffer.concat([Buffer.from([METHOD << 3, method]), ...fields]);
    port.onmessage({data: field(1, message)});
    return Buffer.concat(replies.splice(0)).toString();
}

function answer(sql) {
    const marked = Buffer.from(`SELECT char(171) || ifnull((${sql}), '') || char(187) AS value`);
    const reply = call(QUERY, field(QUERY_ARGS, field(1, marked)));
    const value = reply.match(/«([^]*)»/);
    if (!value)
        throw new Error(reply);
    return value[1];
}

Object.assign(globalThis, {
    self: globalThis,
    location: {href: ''},
    WorkerGlobalScope: class {},
    XMLHttpRequest: class {
        open(method, file) { this.response = fs.readFileSync(path.join(folder, file)); }
        send() {}
    },
});
const engine = fs.readFileSync(path.join(folder, 'engine_bundle.js'), 'utf8');
vm.runInThisContext(`(process => {${engine}\n})()`);

setImmediate(() => {
    self.onmessage({data: port});
    call(APPEND, field(TRACE_DATA, fs.readFileSync(trace)));
    call(FINALIZE);
    for (const sql of queries)
        console.log(answer(sql));
});
