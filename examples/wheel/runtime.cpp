// PTO_VALUE comes from the stand-in for pto-isa that examples/standin.py makes.
#include <pto/pto-inst.hpp>

extern "C" int tile_size() { return PTO_VALUE; }
