#pragma once

#include "client/verbs/by_name/listener.hpp"

namespace rdzv::verbs {

// `pd` and `own` may be null.
Peer dial(rdzv_store* store, const char* name, ibv_pd* pd, const rdzv_verbs_options* options,
          Listener* own);

}  // namespace rdzv::verbs
