int tile_size();

extern "C" int pto_isa() { return tile_size(); }

#ifndef SIMULATOR
#include <acl/acl.h>

extern "C" int cann_headers() { return ACL_VALUE; }
extern "C" int cann_library() { return aclLibraryValue(); }
#endif
