// The journal's files, in a folder that is in memory, that only the daemon's user can enter, and
// that is not inside the socket's. One daemon at a time holds it.
#pragma once

#include <list>
#include <map>
#include <memory>
#include <string>

#include "common/fd.hpp"
#include "daemon/core/runtime/journal.hpp"
#include "daemon/shell/loop.hpp"

namespace rdzv {

class JournalFolder final : public JournalFiles {
 public:
  // Makes it, if its parent exists. Throws std::runtime_error.
  JournalFolder(Loop& loop, std::string path, const std::string& socket);
  // Removes it if it is empty.
  ~JournalFolder() override;

  // The first of the usual places that will do. Daemons that differ in their socket or name have
  // different folders. Throws std::runtime_error.
  static std::unique_ptr<JournalFolder> by_default(Loop& loop, const Settings& settings);

  const std::string& path() const { return path_; }

  void read_all(const std::function<void(Uid, std::string_view)>& take) override;
  std::string write(Name name, uint64_t offset, const Rope& bytes) override;
  std::string commit(Name name, const std::string& header) override;
  std::string adopt_draft(Uid uid) override;
  void remove(Name name) override;

 private:
  struct Unmap {
    void operator()(char* header) const;
  };
  struct OpenFile {
    Fd descriptor;
    std::unique_ptr<char, Unmap> header;  // mapped at the first commit
  };

  // -1 with errno set on failure.
  int descriptor_of(Name name, bool create);
  void discard(Name name);
  void shrink_discarded();

  const std::string path_;
  Fd folder_;
  std::map<Name, OpenFile> open_;
  std::list<std::pair<Fd, uint64_t>> discarded_;  // large files, which are freed in slices
  LoopTimer shrinking_;
};

}  // namespace rdzv
