#include "client/verbs/own_queue_pairs.hpp"

#include <mutex>

#include "client/verbs/choice/explanation.hpp"
#include "client/verbs/choice/selection.hpp"
#include "client/verbs/queue_pair.hpp"
#include "client/verbs/regions.hpp"
#include "client/verbs/showing.hpp"

namespace rdzv::verbs {
namespace {

struct OpenDevices {
  std::mutex mutex;
  std::vector<const rdzv_verbs_device*> all;
};

// Never destroyed, since a program's own statics may close their devices later.
OpenDevices& open_devices() {
  static auto* const devices = new OpenDevices;
  return *devices;
}

// pyverbs, for one, opens the device again, and so has another context.
const Choice* earlier_choice(const HostPorts& ports, const ibv_context* context) {
  const std::lock_guard lock(open_devices().mutex);
  const Choice* found = nullptr;
  for (const rdzv_verbs_device* open : open_devices().all) {
    const Choice* choice = ports.find(open->port);
    if (choice != nullptr && open->device.context.get() == context) return choice;
    if (choice != nullptr) found = choice;
  }
  return found;
}

// Without an exchange, the rank is the best stand-in: launchers mostly number a host's in a row.
uint32_t position_in(const rdzv_job* job) {
  return job == nullptr ? 0 : launchers_local_rank(job).value_or(rdzv_job_rank(job));
}

// Those that the queue pair may use.
HostPorts ports_for(const rdzv_job* job, ibv_qp& qp, const rdzv_verbs_options& options) {
  const std::string device = ibv_get_device_name(qp.context->device);
  PortSpec spec = narrowed_to(device, read_spec(options, job), position_in(job));
  if (const std::optional<ibv_qp_attr> set = callers_settings(qp)) {
    if (spec.devices.empty() || spec.devices[0].port == 0) {
      spec.devices = {{device, set->port_num}};
      spec.device_source = "the queue pair";
    }
    if (!spec.partition.index && !spec.partition.key) spec.partition.index = set->pkey_index;
  }
  return HostPorts::find(spec, qp.context);
}

}  // namespace

OpenDevice open_best(const rdzv_job* job, const rdzv_verbs_options* given) {
  const rdzv_verbs_options options = read_options(given);
  const HostPorts ports = HostPorts::find(read_spec(options, job));
  const Choice& choice = ports.best(position_in(job));
  return std::make_unique<rdzv_verbs_device>(
      choice, read_tuning(options),
      why_taken(ports, *choice.port, position_in(job)) + ", and there was no peer to try it with");
}

std::vector<OpenDevice> choose_devices(rdzv_job* job, const rdzv_verbs_options* given) {
  Collective collective(job, {"choose", "choose the ports"});
  Selection::Request request;
  std::optional<HostPorts> ports;
  collective.attempt([&] {
    const rdzv_verbs_options options = read_options(given);
    request = Selection::Request::of(job, options);
    request.shape = {.rails = request.shape.rails};
    request.ports = &ports.emplace(HostPorts::find(read_spec(options, job)));
  });
  const std::vector<Chosen> chosen = Selection(collective, request).choose_for(job);
  std::vector<OpenDevice> devices;
  collective.attempt([&] {
    for (const Chosen& rail : chosen)
      devices.push_back(std::make_unique<rdzv_verbs_device>(rail.choice, request.tuning, rail.why));
  });
  collective.tell_all("0");
  return devices;
}

Endpoint describe_own(const rdzv_job* job, ibv_qp& qp, const rdzv_verbs_options* given) {
  const rdzv_verbs_options options = read_options(given);
  const HostPorts ports = ports_for(job, qp, options);
  const Choice* earlier = earlier_choice(ports, qp.context);
  Endpoint endpoint = describe(qp, port_endpoint(earlier != nullptr ? *earlier : ports.best(0),
                                                 read_tuning(options), local_hostname()));
  const std::optional<ibv_qp_attr> set = callers_settings(qp);
  if (set && qp.qp_type == IBV_QPT_UD) endpoint.qkey = set->qkey;
  return endpoint;
}

// It takes the partition key that `local` was described with, unless the options ask for another.
// The peer's key then says nothing, so `local` forgets its own.
Tuning tuning_for(ibv_qp& qp, Endpoint& local, const rdzv_verbs_options* given) {
  rdzv_verbs_options options = read_options(given);
  const bool asks = options.pkey != 0 || options.pkey_index != -1;
  if (options.pkey == 0) options.pkey = local.pkey;
  Partition partition = find_partition(qp.context, local.port, read_partition(options));
  // A table may hold a partition twice, and then the caller's entry stays.
  if (const std::optional<ibv_qp_attr> set = callers_settings(qp); set && !asks) {
    const Partition own = find_partition(qp.context, set->port_num, {.index = set->pkey_index});
    if (own.key == local.pkey && set->port_num == local.port) partition = own;
  }
  if (partition.key != local.pkey) local.pkey = 0;
  local.gid_index = find_gid_index(qp.context, local);
  Tuning tuning = read_tuning(options);
  tuning.pkey_index = partition.index;
  return tuning;
}

Endpoint connect_peer(rdzv_job* job, ibv_qp* qp, Rank peer, const rdzv_verbs_options* given) {
  Collective collective(job, {"connect_peer", "connect the queue pairs"});
  Selection::Request request;
  std::optional<HostPorts> ports;
  std::vector<rdzv_verbs_region> regions;
  collective.attempt([&] {
    rdzv_verbs_options options = read_options(given);
    if (options.peers != nullptr || options.buffer_size != 0 || read_shape(options) != Shape() ||
        options.region_count > RDZV_VERBS_MAX_REGIONS) {
      throw Error(RDZV_INVALID_ARGUMENT,
                  fmt::format("connect_peer takes up to {} regions, and none of the options peers, "
                              "buffer, rails, queue_pairs and prove",
                              RDZV_VERBS_MAX_REGIONS));
    }
    options.peers = &peer;
    options.peer_count = qp == nullptr ? 0 : 1;
    request = Selection::Request::of(job, options);
    if (qp == nullptr) return;
    regions = GivenRegions::of(options).all_in(qp->pd);
    request.ports = &ports.emplace(ports_for(job, *qp, options));
  });
  const std::vector<Chosen> chosen = Selection(collective, request).choose_for(job);

  Endpoint local = RDZV_VERBS_ENDPOINT_INIT;
  Endpoint remote = RDZV_VERBS_ENDPOINT_INIT;
  std::map<Rank, std::string> offer;
  collective.attempt([&] {
    if (qp == nullptr) return;
    local = describe(*qp, port_endpoint(chosen.at(0).choice, request.tuning, local_hostname()));
    for (const rdzv_verbs_region& region : regions) local.regions[local.region_count++] = region;
    offer[peer] = to_json(local);
  });
  const std::map<Rank, std::string> answers = collective.tell_each(offer);
  collective.attempt([&] {
    if (qp == nullptr) return;
    if (!answers.contains(peer)) {
      throw Error(RDZV_MISMATCH,
                  fmt::format("its peer, rank {}, sent it no endpoint. Each of the two must name "
                              "the other",
                              peer));
    }
    remote = endpoint_from_json(answers.at(peer));
    Tuning tuning = request.tuning;
    tuning.pkey_index = chosen[0].choice.partition.index;
    tuning.answer_timeout = std::min(tuning.answer_timeout, patience_in(job));
    connect(*qp, local, remote, tuning);
  });
  collective.tell_all(public_json(local));
  if (qp != nullptr) show_queue_pairs(job, {{peer, {{local}, {remote}}}}, false);
  return remote;
}

}  // namespace rdzv::verbs

rdzv_verbs_device::rdzv_verbs_device(const rdzv::verbs::Choice& choice,
                                     const rdzv::verbs::Tuning& tuning, std::string reason)
    : device(rdzv::verbs::open_device(*choice.port)),
      port(rdzv::verbs::port_endpoint(choice, tuning, rdzv::local_hostname())),
      why(std::move(reason)),
      shown{.struct_size = sizeof shown, .port = &port, .pd = device.pd.get(), .why = why.c_str()} {
  rdzv::verbs::OpenDevices& devices = rdzv::verbs::open_devices();
  const std::lock_guard lock(devices.mutex);
  devices.all.push_back(this);
}

rdzv_verbs_device::~rdzv_verbs_device() {
  rdzv::verbs::OpenDevices& devices = rdzv::verbs::open_devices();
  const std::lock_guard lock(devices.mutex);
  std::erase(devices.all, this);
}
