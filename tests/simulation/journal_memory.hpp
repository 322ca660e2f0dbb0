// A journal's files, which outlast a core as they would in a host's memory.
#pragma once

#include <map>

#include "daemon/core/runtime/journal.hpp"

namespace rdzv::sim {

struct JournalMemory final : JournalFiles {
  void read_all(const std::function<void(Uid, std::string_view)>& take) override {
    std::erase_if(files, [](const auto& file) { return file.first.draft; });
    for (const auto& [name, bytes] : files) take(name.uid, bytes);
  }
  std::string write(Name name, uint64_t offset, const Rope& bytes) override {
    if (offset + bytes.size() > largest_file) return "No space left on device";
    std::string text = bytes.flatten();
    if (!step()) {
      if (steps_left < -1 || offset == 0) return "";
      text.resize(text.size() / 2);
    }
    std::string& file = files[name];
    file.resize(std::max<size_t>(file.size(), offset + text.size()));
    file.replace(offset, text.size(), text);
    return "";
  }
  std::string adopt_draft(Uid uid) override {
    if (step()) files[{uid, false}] = std::move(files.extract({uid, true}).mapped());
    return "";
  }
  void remove(Name name) override {
    if (step()) files.erase(name);
  }

  bool step() { return --steps_left >= 0; }

  std::map<Name, std::string> files;
  uint64_t largest_file = UINT64_MAX;
  // After so many calls its daemon has crashed: one append is torn, and no more is done.
  int64_t steps_left = INT64_MAX;
};

}  // namespace rdzv::sim
