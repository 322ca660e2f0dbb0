// Reads --data-file, but no further than the daemon could accept.
#pragma once

#include <string>

namespace rdzv::cli {

struct DataFile {
  std::string name;  // for messages
  std::string bytes;
};

// The file may be `slack` times the max-payload of the daemon at `socket`. Throws Error.
DataFile read_data_file(const std::string& path, const std::string& socket, unsigned slack);

}  // namespace rdzv::cli
