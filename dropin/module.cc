#include "dropin/loader.h"
#include "ort_api/table.h"

const OrtApiBase* frit_dropin_api_base() noexcept { return &frit::ort::ApiBase(); }
