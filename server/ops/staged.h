/* Declares the operators of staged_list.h. */
#pragma once

#include "ops/op.h"

#define OP(id) extern const struct op op_##id;
#include "ops/staged_list.h"
#undef OP
