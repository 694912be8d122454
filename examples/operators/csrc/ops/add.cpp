// With the stand-in toolchain this is host code, so a test can call it and see what it was built from.
extern "C" int add_result() { return 1; }
extern "C" int add_compiler() { return CCEC_VALUE; }
