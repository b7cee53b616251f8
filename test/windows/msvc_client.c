/* Built in MSVC's mode, as C and as C++. Its exit status is 42 if a value comes back from frit.dll as it went in. */
#include <frit/frit.h>

int Start(void) {
  const int32_t number = 42;
  frit_value* value = NULL;
  if (frit_value_copy(FRIT_INT32, NULL, 0, &number, sizeof number, &value) != NULL) return 1;
  return frit_value_dtype(value) == FRIT_INT32 ? *(const int32_t*)frit_value_data(value) : 2;
}
