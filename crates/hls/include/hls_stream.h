// `hls::stream`. It has the guards of AMD's header, so that a project's own copy of that is left out.

#ifndef X_HLS_STREAM_SIM_H
#define X_HLS_STREAM_SIM_H
#define X_HLS_STREAM_H

// Designs count on these, as AMD's header includes them.
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <limits>
#include <queue>
#include <sstream>
#include <string>

#include "fpgart/stream.h"

#endif
