/* A board maker's library for two simulated boards. It only names them. */
#include <stddef.h>

enum { AOCL_MMD_BOARD_NAMES = 2 };

int aocl_mmd_get_offline_info(int what, size_t room, void* value, size_t* size) {
    static const char names[] = "aclsim0;aclsim1";
    if (what != AOCL_MMD_BOARD_NAMES || room < sizeof names) return -1;
    for (size_t i = 0; i < sizeof names; i++) ((char*)value)[i] = names[i];
    if (size) *size = sizeof names;
    return 0;
}
