#include "providers/cuda/gpu/entry.h"
#include "providers/cuda/kernels/instances.h"
#include "providers/cuda/kernels/quantized_instances.h"
#include "providers/cuda/kernels/recurrent_instances.h"
