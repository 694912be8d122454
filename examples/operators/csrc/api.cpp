extern "C" int aclnnAddGetWorkspaceSize() { return 0; }
extern "C" int aclnnAdd() { return 0; }
