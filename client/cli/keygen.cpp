#include <fmt/core.h>

#include "client/cli/command.hpp"
#include "client/cli/output.hpp"
#include "common/text.hpp"
#include "proto/key_file.hpp"

namespace rdzv::cli {
namespace {

struct KeygenArguments {
  std::optional<std::string> path;
};

int keygen(const KeygenArguments& arguments) {
  const std::string path = arguments.path.value_or("");
  create_key_file(path, ClusterKey::generate());
  say(fmt::format(
      "wrote a new key to {}. Copy it to every node, keeping its mode of 0600, and reload "
      "any daemons that run there",
      printable(path)));
  return 0;
}

void declare_keygen(Parser& parser, KeygenArguments& arguments) {
  parser.describe("Make a cluster key, which lets daemons on different hosts talk",
                  "  rdma-rendezvous keygen /etc/rdma-rendezvous/key");
  parser.text_or_empty({.name = "FILE",
                        .help = "Where to write it, with mode 0600. It must not exist yet",
                        .required = true},
                       arguments.path);
}

const Registration kKeygen("keygen", declare_keygen, keygen);

}  // namespace
}  // namespace rdzv::cli
