// How `status` shows stores.
#pragma once

#include <string>
#include <vector>

#include "proto/status.hpp"

namespace rdzv::cli {

std::string store_json(const StoreStatus& store);
// A table and an empty line, or nothing if there are none.
void print_stores(const std::vector<StoreStatus>& stores);

}  // namespace rdzv::cli
