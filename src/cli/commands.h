#pragma once

#include "cli/arguments.h"

// Each returns the exit status, or throws.
namespace carina::cli {

int compile(const Arguments& arguments);
int run(const Arguments& arguments);
int shapes(const Arguments& arguments);
int validate(const Arguments& arguments);
int inspect(const Arguments& arguments);
int report(const Arguments& arguments);
int sweep(const Arguments& arguments);

// What `compile` does without a model.
int list_configurations(const Arguments& arguments);
int list_operators(const Arguments& arguments);

}  // namespace carina::cli
