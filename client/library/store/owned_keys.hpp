// The keys that a handle owns, with what it takes to set them again if the root has lost them.
#pragma once

#include <map>

#include "proto/store.hpp"

namespace rdzv::store {

class OwnedKeys {
 public:
  // Takes the result of one of this handle's writes. A listener's backlog stays until its key goes.
  void note(const Entry& written, uint32_t backlog) {
    if (written.owned_since == 0 || written.change != Change::kPut) return forget(written.key);
    Key& key = keys_[written.key];
    key.value = {written.value.kind, Bytes(std::string(written.value.data.view()))};
    if (backlog != 0) key.backlog = backlog;
  }
  void forget(const std::string& key) { keys_.erase(key); }

  bool listens(const std::string& key) const {
    const auto found = keys_.find(key);
    return found != keys_.end() && found->second.backlog != 0;
  }
  std::vector<std::string> keys() const {
    std::vector<std::string> all;
    all.reserve(keys_.size());
    for (const auto& each : keys_) all.push_back(each.first);
    return all;
  }
  bool empty() const { return keys_.empty(); }
  // The write that makes sure of a key, if it is still owned. With `anew` it may set it again.
  std::optional<Write> claim(const std::string& key, bool anew) const {
    const auto found = keys_.find(key);
    if (found == keys_.end()) return std::nullopt;
    return Write{.edit = Edit::kReclaim,
                 .items = {{key, anew ? found->second.value : Value()}},
                 .owned = true,
                 .backlog = found->second.backlog,
                 .or_absent = anew};
  }

 private:
  struct Key {
    Value value;
    uint32_t backlog = 0;
  };

  std::map<std::string, Key> keys_;
};

}  // namespace rdzv::store
