// Waits for the clock, which have no effect where there is none.

#ifndef FPGART_AP_UTILS_H
#define FPGART_AP_UTILS_H

inline void ap_wait() {}
inline void ap_wait_n(int) {}

#endif
