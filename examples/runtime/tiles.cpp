#include <pto/pto-inst.hpp>

int tile_size() { return PTO_VALUE; }
