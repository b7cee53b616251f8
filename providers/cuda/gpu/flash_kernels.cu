// These take as long to compile as all the others together.

#include "providers/cuda/gpu/entry.h"
#include "providers/cuda/kernels/flash_instances.h"
