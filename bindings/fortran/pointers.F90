! Ghosts, send buffers and shared memory as pointer arrays of any rank. Fortran has no pointer of assumed type, so
! pointers.inc makes a module for each type, and their generic names merge in the last one.

#define MODULE_NAME latcomm_pointers_int8
#define ELEMENT integer(c_int8_t)
#define SUFFIX 'int8'
#include "pointers.inc"

#define MODULE_NAME latcomm_pointers_int32
#define ELEMENT integer(c_int32_t)
#define SUFFIX 'int32'
#include "pointers.inc"

#define MODULE_NAME latcomm_pointers_int64
#define ELEMENT integer(c_int64_t)
#define SUFFIX 'int64'
#include "pointers.inc"

#define MODULE_NAME latcomm_pointers_float
#define ELEMENT real(c_float)
#define SUFFIX 'float'
#include "pointers.inc"

#define MODULE_NAME latcomm_pointers_double
#define ELEMENT real(c_double)
#define SUFFIX 'double'
#include "pointers.inc"

#define MODULE_NAME latcomm_pointers_complex_float
#define ELEMENT complex(c_float_complex)
#define SUFFIX 'complex_float'
#include "pointers.inc"

#define MODULE_NAME latcomm_pointers_complex_double
#define ELEMENT complex(c_double_complex)
#define SUFFIX 'complex_double'
#include "pointers.inc"

module latcomm_pointers
  use latcomm_pointers_int8
  use latcomm_pointers_int32
  use latcomm_pointers_int64
  use latcomm_pointers_float
  use latcomm_pointers_double
  use latcomm_pointers_complex_float
  use latcomm_pointers_complex_double
  implicit none
end module
