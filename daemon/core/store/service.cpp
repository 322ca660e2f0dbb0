#include "daemon/core/store/service.hpp"

namespace rdzv {

struct StoreService::Stores {};

StoreService::StoreService(const Surroundings&, Ledger&, Peers&, Routes&) {}
StoreService::~StoreService() = default;

void StoreService::serve(const Bytes&, SharedRequest request, uint32_t) {
  request->decline({RDZV_UNSUPPORTED, "this daemon has no stores yet. Upgrade it"});
}
void StoreService::close(Handle) {}
void StoreService::handle(mesh::DaemonId, const mesh::StoreData&) {}
void StoreService::on_lost(const PeerLoss&) {}
void StoreService::stop() {}
bool StoreService::in_use() const { return false; }
std::vector<StoreStatus> StoreService::status(Uid) const { return {}; }

}  // namespace rdzv
