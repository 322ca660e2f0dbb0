// Recognises RDMA endpoints among JSON payloads, and takes their memory keys out. An endpoint is an
// object with the numbers "num" and "lid". These only skim the text, so they are quick on any, and
// check nothing.
#pragma once

#include <string>
#include <string_view>

namespace rdzv {

// How much of a payload is_endpoints() looks at.
constexpr size_t kEndpointSample = 4096;

// Whether it is an endpoint, or an array in which the first thing but nulls and arrays is one.
bool is_endpoints(std::string_view json);

// The value of an object's member, or nothing.
std::string_view member_of(std::string_view json, std::string_view key);

// Without white space, and without any member "regions" or "rkey".
std::string without_memory_keys(std::string_view json);

}  // namespace rdzv
