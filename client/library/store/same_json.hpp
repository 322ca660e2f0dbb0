#pragma once

#include <string_view>

namespace rdzv::store {

// Whether two texts are JSON that differs only in white space, in the order of members, in the
// escapes of its strings, and in how its fractions are written.
bool is_same_json(std::string_view one, std::string_view other);

}  // namespace rdzv::store
