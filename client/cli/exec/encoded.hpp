// Structs that the tool's own processes send one another.
#pragma once

#include <rdma_rendezvous/rendezvous.hpp>
#include <string>
#include <vector>

#include "common/wire.hpp"

namespace rdzv::cli {

std::string encoded(const auto& value) {
  Rope bytes;
  wire::Writer<Rope> writer(bytes);
  writer(value);
  return bytes.flatten();
}

// Throws ParseError.
template <class T>
T decoded(std::string bytes) {
  T value;
  wire::Reader(Bytes(std::move(bytes)))(value);
  return value;
}

template <class T>
std::vector<T> decoded_parts(const rdma_rendezvous::Result& result) {
  std::vector<T> values;
  values.reserve(result.count());
  for (std::string& part : result.as_vector<std::string>()) {
    values.push_back(decoded<T>(std::move(part)));
  }
  return values;
}

}  // namespace rdzv::cli
