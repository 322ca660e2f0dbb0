#include "proto/pairwise.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/json.hpp"
#include "common/text.hpp"
#include "proto/frame.hpp"

namespace rdzv::pairwise {
namespace {

const json::Value& member(const json::Value& object, std::string_view key) {
  const auto count = std::count_if(object.children.begin(), object.children.end(),
                                   [&](const json::Value& child) { return child.key == key; });
  if (count != 1) {
    throw ParseError(fmt::format("it has {} \"{}\"", count == 0 ? "no" : "more than one", key));
  }
  return *object.find(key);
}

}  // namespace

Rope encode(Rank rank, const Bytes& json) {
  const std::string opening = fmt::format(R"({{"rank":{},"data":)", rank);
  Rope out;
  append_frame_length(out, opening.size() + json.size() + 1);
  out.append(std::string_view(opening));
  out.append(json);
  out.append('}');
  return out;
}

Frame decode(const Bytes& body, size_t max_depth) {
  const json::Value object =
      json::parse(body.view(),
                  {.max_depth = max_depth + 1, .keep_depth = 1, .max_values = 64, .max_string = 8});
  if (object.type != json::Type::kObject) throw ParseError("it is not an object");
  const std::string_view data = member(object, "data").raw;
  return {parse_number(member(object, "rank").raw),
          body.slice(data.data() - body.view().data(), data.size())};
}

}  // namespace rdzv::pairwise
