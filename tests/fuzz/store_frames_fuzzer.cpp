#include "proto/store_mesh.hpp"
#include "tests/fuzz/frames.hpp"

namespace store = rdzv::store;

namespace {

// What the root relies on without looking again.
void check_admitted(const store::Request& request) {
  if (const std::optional<rdzv::Error> error = store::check_request(request, 1000, "host")) {
    return check_refusal(*error);
  }
  const auto* write = std::get_if<store::Write>(&request);
  if (write == nullptr) return;
  require(write->edit == store::Edit::kSet || write->items.size() == 1, "an edit has one key");
  for (const store::Item& item : write->items) {
    require(item.key.find('\0') == std::string::npos, "a key is a C string");
    require(item.value.data.size() <= 1000, "a value is within the limit");
  }
}

}  // namespace

void fuzz(std::string_view input) {
  const rdzv::Bytes body{std::string(input)};
  const auto encode = [](const auto& message) { return store::encode(message).to_bytes(); };
  const auto decode_request = [](const rdzv::Bytes& bytes) {
    std::optional<store::Request> request = store::decode_request(bytes);
    if (request) check_admitted(*request);
    return request;
  };
  check_round_trip(body, decode_request, encode);
  check_round_trip(body, store::decode_reply, encode);
  check_round_trip(body, store::decode_between_daemons, encode);
}
