#include "client/cli/fleet.hpp"

#include <algorithm>
#include <span>

#include "client/cli/query.hpp"
#include "client/launch/hosts.hpp"
#include "common/json.hpp"

namespace rdzv::cli {
namespace {

template <class Reply>
void read_answer(const Bytes& bytes, HostAnswer<Reply>& answer) try {
  auto message = decode_message<std::variant<Reply, local::Failure>>(bytes);
  if (!message) throw ParseError("it answered another question");
  if (auto* reply = std::get_if<Reply>(&*message)) {
    answer.reply = std::move(*reply);
    answer.error.reset();
  } else {
    answer.error = std::get<local::Failure>(*message).error;
  }
} catch (const ParseError& cause) {
  answer.error.emplace(RDZV_INTERNAL, std::string("cannot understand its daemon: ") + cause.what());
}

template <class Reply>
void ask_some(const FleetOptions& options, const local::AskHosts& question,
              std::span<HostAnswer<Reply>> answers) {
  // The timeout is for each host, and a daemon that is short of descriptors asks one at a time.
  Query query(options.socket, question, options.timeout * std::ssize(answers) + 10s);
  for (size_t left = answers.size(); left > 0; left--) {
    const auto next = query.next<local::HostReply>();
    if (next.index < answers.size()) read_answer(next.reply, answers[next.index]);
  }
}

template <class Reply, class Request>
std::vector<HostAnswer<Reply>> ask_all(const FleetOptions& options, const Request& request) {
  if (!options.names_hosts()) {
    return {{.reply = Query(options.socket, request).template next<Reply>()}};
  }
  const std::vector<HostPort> hosts =
      place_in_order(read_hosts({options.hosts, "--hosts"}, {options.hostfile, "--hostfile"}), 0)
          .hosts;
  std::vector<HostAnswer<Reply>> answers;
  answers.reserve(hosts.size());
  for (const HostPort& host : hosts) {
    answers.push_back({host.text(), Error(RDZV_INTERNAL, "the daemon gave no answer about it")});
  }
  for (size_t first = 0; first < hosts.size(); first += local::Probe::kMostHosts) {
    const size_t count = std::min<size_t>(local::Probe::kMostHosts, hosts.size() - first);
    const auto some = std::span(hosts).subspan(first, count);
    ask_some(options,
             {{some.begin(), some.end()},
              static_cast<uint64_t>(options.timeout.count()),
              encode_message(request).flatten()},
             std::span(answers).subspan(first, count));
  }
  return answers;
}

}  // namespace

void declare_fleet_options(Parser& parser, FleetOptions& options) {
  parser.text({"--hosts", "LIST", "Ask the daemons of this Slurm host list, and not the local one"},
              options.hosts);
  parser.text({"--hostfile", "FILE", "The same from an MPI or PBS host file"}, options.hostfile);
  parser.duration({"--timeout", "DURATION", "How long to wait for each of them (default: 5s)"},
                  options.timeout);
  declare_daemon_options(parser, options);
}

std::vector<HostAnswer<local::StatusReply>> ask(const FleetOptions& options,
                                                const local::GetStatus& request) {
  return ask_all<local::StatusReply>(options, request);
}

std::vector<HostAnswer<local::Cancelled>> ask(const FleetOptions& options,
                                              const local::Cancel& request) {
  return ask_all<local::Cancelled>(options, request);
}

std::vector<HostAnswer<local::Cancelled>> ask(const FleetOptions& options,
                                              const local::EvictRanks& request) {
  return ask_all<local::Cancelled>(options, request);
}

std::vector<HostAnswer<local::PeersFound>> ask(const FleetOptions& options,
                                               const local::FindPeers& request) {
  return ask_all<local::PeersFound>(options, request);
}

std::vector<HostAnswer<local::PeersPage>> ask(const FleetOptions& options,
                                              const local::ReadPeers& request) {
  return ask_all<local::PeersPage>(options, request);
}

std::string unanswered_json(const std::string& host, const Error& error) {
  return json::object({{"host", json::string(host)},
                       {"error", json::string(code_name(error.code))},
                       {"message", json::string(error.message)}});
}

}  // namespace rdzv::cli
