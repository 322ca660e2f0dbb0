#include <rdma_rendezvous/store.hpp>

#include "ranks.hpp"

TEST_CASE("a store keeps values of any type, and refuses to give them as another") {
  struct Address {
    uint32_t qpn, lid;
  };
  Store store("s");
  const uint64_t first = store.set("a", Address{17, 2});
  CHECK(store.set("a", Address{17, 3}) == first + 1);
  store.set_many<Json>({{"b", {"[1]"}}, {"c", {"2"}}});
  CHECK(store.get<Address>("a").qpn == 17);
  CHECK(store.get<Json>("b").text == "[1]");
  CHECK(mentions(error_of([&] { store.get<Address>("b"); }), "cannot decode the value of \"b\""));
  CHECK(error_of([&] { store.set("d", Json{"{"}); }).code() == RDZV_BAD_JSON);
  CHECK(error_of([&] { store.set("a\0b"s, 1); }).code() == RDZV_INVALID_ARGUMENT);
  CHECK(store.add("c", 3) == 5);
  store.append("d", "x");
  CHECK(store.compare_set("d", "x", "y").as<std::string>() == "y");
  CHECK((!store.set_if("d", std::nullopt, "y") && !store.set_if("d", "x", "y")));
  CHECK(store.set_if("d", "y", "y"));
  std::optional<int> held;
  CHECK((store.set_if("a count", held, 1) && !store.set_if("a count", held, 2)));
  held = 1;
  CHECK((store.set_if("a count", held, 2) && !store.set_if("a count", held, 3)));
  CHECK(store.erase("a count"));
  CHECK(store.erase("a"));
  CHECK(!store.check({"a", "b"}));
  CHECK(store.keys() == std::vector<std::string>{"b", "c", "d"});
}

TEST_CASE("each secret opens a store of its own") {
  const auto open = [](std::optional<std::string> secret) {
    StoreOptions options{"s"};
    options.secret = std::move(secret);
    return Store(options);
  };
  Store red = open("red");
  red.set("k", 1);
  CHECK(red.name() == "s");
  CHECK(open("red").get<int>("k") == 1);
  CHECK(open("blue").keys().empty());
  CHECK(open(std::nullopt).keys().empty());
  CHECK(error_of([&] { open(""); }).code() == RDZV_INVALID_ARGUMENT);
  CHECK(error_of([&] { open("red\0more"s); }).code() == RDZV_INVALID_ARGUMENT);
}

TEST_CASE("the ranks of a job share its store") {
  on_ranks(4, [](Job& job) {
    Store store = job.store();
    store.set(std::to_string(job.rank()), job.rank());
    for (Rank r = 0; r < job.size(); r++) CHECK(store.get<Rank>(std::to_string(r)) == r);
    if (job.rank() == 1) CHECK(job.store().keys().size() == 4);
  });
}

TEST_CASE("threads wait, watch, accept and count on one handle, until it is closed") {
  Store store("s");
  Watch watch = store.watch("n");
  Listener listener = store.listen("server");
  on_threads(6, [&](Rank role) {
    if (role == 0) {
      CHECK(error_of([&] { store.get<int>("never"); }).code() == RDZV_CANCELLED);
    } else if (role == 1) {
      std::vector<Connection> kept;
      const Error end = error_of([&] {
        while (true) kept.emplace_back(listener.accept()).reply(1);
      });
      CHECK(end.code() == RDZV_CANCELLED);
    } else if (role == 2) {
      for (int count = 0; count < 150;) {
        for (const Entry& change : watch.next()) {
          if (change.change == RDZV_PUT) REQUIRE(change.value.data == std::to_string(++count));
        }
      }
      store.close();
    } else {
      for (int i = 0; i < 50; i++) {
        const int one = store.connect("server", role).value().as<int>();
        const rdzv_code code = error_of([&] { store.add("n", one); }).code();
        CHECK((code == RDZV_OK || (code == RDZV_CANCELLED && i == 49)));
      }
    }
  });
}

TEST_CASE("a started call wakes its descriptor for its result, and for its timeout") {
  Store store("s");
  for (const bool comes : {true, false}) {
    const rdzv_entry key{comes ? "k" : "never"};
    const rdzv_store_request request{sizeof request,      &key,          1, 0, {}, 0,
                                     comes ? 30000 : 100, RDZV_STORE_GET};
    rdzv_store_call* call = nullptr;
    REQUIRE(rdzv_store_start(store.get(), &request, &call, nullptr) == RDZV_OK);
    if (comes) store.set("k", "v");
    rdzv_entries* result = nullptr;
    rdzv_code code = RDZV_PENDING;
    while (code == RDZV_PENDING && readable(rdzv_store_call_fd(call), 30s)) {
      code = rdzv_store_call_wait(call, 0, &result, nullptr);
    }
    CHECK(code == (comes ? RDZV_OK : RDZV_TIMEOUT));
    CHECK(rdzv_entries_count(result) == (comes ? 1 : 0));
    rdzv_entries_free(result);
    rdzv_store_call_free(call);
  }
}

TEST_CASE("the C functions of a store give their results, and its objects go in any order") {
  rdzv_store_options options = RDZV_STORE_OPTIONS_INIT;
  rdzv_store* store = nullptr;
  CHECK(rdzv_store_open(&options, &store, nullptr) == RDZV_INVALID_ARGUMENT);
  options.name = "s";
  REQUIRE(rdzv_store_open(&options, &store, nullptr) == RDZV_OK);
  const rdzv_value value{RDZV_BYTES, "vw", 1};
  CHECK(rdzv_store_set(store, nullptr, value, 0, nullptr, nullptr) == RDZV_INVALID_ARGUMENT);
  CHECK(rdzv_store_set(store, "k", value, 64, nullptr, nullptr) == RDZV_UNSUPPORTED);
  uint64_t revision = 0;
  CHECK(rdzv_store_set(store, "k", value, RDZV_OWNED, &revision, nullptr) == RDZV_OK);
  CHECK(revision != 0);

  const std::vector<const char*> keys{"k", "absent"};
  int all = -1;
  CHECK(rdzv_store_check(store, keys.data(), 2, &all, nullptr) == RDZV_OK);
  CHECK(all == 0);
  std::vector<rdzv_entries*> results(3);
  CHECK(rdzv_store_get(store, "k", results.data(), nullptr) == RDZV_OK);
  CHECK(rdzv_store_get_many(store, keys.data(), 1, &results[1], nullptr) == RDZV_OK);
  CHECK(rdzv_store_list(store, "", &results[2], nullptr) == RDZV_OK);
  CHECK(rdzv_store_delete(store, "k", &all, nullptr) == RDZV_OK);
  CHECK(all == 1);
  rdzv_store_set_timeout_ms(store, 100);
  rdzv_connection* connection = nullptr;
  CHECK(rdzv_store_connect(store, "nobody", value, &connection, nullptr) == RDZV_TIMEOUT);
  CHECK(connection == nullptr);
  REQUIRE(rdzv_store_start_connect(store, "nobody", value, 0, &connection, nullptr) == RDZV_OK);

  rdzv_store_free(store);
  CHECK(rdzv_connection_wait(connection, RDZV_REPLIED, RDZV_FOREVER, nullptr) == RDZV_CANCELLED);
  rdzv_connection_free(connection);
  for (rdzv_entries* result : results) {
    const rdzv_entry entry = rdzv_entries_at(result, 0);
    CHECK(static_cast<const char*>(entry.value.data) == "v"s);
    CHECK(entry.owned_since == revision);
    CHECK(rdzv_entries_at(result, 1).key == nullptr);
    rdzv_entries_free(result);
  }
}
