INLINE floatN ot_from_halfN(ushortN bits) { return vload_halfN(0, (const half *)&bits); }
