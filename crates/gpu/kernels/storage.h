// Operands that are stored in another type than Real.
//
// X_AS, Y_AS and Z_AS are `f16` or `bf16` for an operand in half precision, and a plan that sets one
// adds half.h. A load gives RAW elements, which are converted apart, so that a kernel can start
// several loads before it waits for the first.

#ifndef X_AS
#define X_AS real
#endif
#ifndef Y_AS
#define Y_AS real
#endif
#ifndef Z_AS
#define Z_AS out
#endif

#define ELEMENT(as) JOIN(Element_, as)
#define RAW(as) JOIN(Raw_, as)
// As `load_some` and `store_some`.
#define LOAD(as) JOIN(load_, as)
#define STORE(as) JOIN(store_, as)
#define FROM_RAW(as) JOIN(from_raw_, as)
#define TO_RAW(as) JOIN(to_raw_, as)
// Between one element and a Real.
#define FROM_ELEMENT(as) JOIN(from_, as)
#define TO_ELEMENT(as) JOIN(to_, as)

typedef Real Element_real;
typedef Vector Raw_real;
#define load_real load_some
#define from_raw_real(raw) (raw)
#define to_raw_real(value) (value)
#define from_real(element) (element)
#define to_real(value) (value)

// Only a kernel whose Out is Real may read one.
typedef Out Element_out;
#define load_out load_some
#define store_out store_some
#define from_raw_out(raw) (raw)
#define from_out(element) (element)
