#include "tests/simulation/trace.hpp"

#include <cxxabi.h>
#include <fmt/core.h>

#include <cstdlib>
#include <typeinfo>

#include "proto/local.hpp"

namespace rdzv::sim {
namespace {

Bytes body_of(const Rope& frame) { return Rope(frame).to_bytes().slice(4); }

// The name of the alternative's type, and those of its fields that explain most.
template <class Variant>
std::string summary(const Variant& variant) {
  const auto summarize = [](const auto& value) {
    const std::unique_ptr<char, void (*)(void*)> type(
        abi::__cxa_demangle(typeid(value).name(), nullptr, nullptr, nullptr), std::free);
    std::string text = type.get();
    text.erase(0, text.rfind(':') + 1);
    // clang-format off
    if constexpr (requires { value.handle; }) text += fmt::format(" #{}", value.handle);
    if constexpr (requires { value.address; }) text += " " + value.address.text();
    if constexpr (requires { value.from.host(); }) text += " " + value.from.host();
    if constexpr (requires { value.fault; }) text += " " + value.fault.text;
    if constexpr (requires { value.text; }) text += " " + value.text;
    if constexpr (requires { value.name.job; }) text += " " + value.name.job;
    if constexpr (requires { value.job >> 1; }) text += fmt::format(" job {:x}", value.job >> 48);
    if constexpr (requires { value.round; }) text += fmt::format(" round {}", value.round);
    if constexpr (requires { value.step + 1; }) text += fmt::format(" step {}", value.step);
    if constexpr (requires { value.seat; }) text += fmt::format(" rank {}", value.seat.rank);
    if constexpr (requires { value.error; }) text += " " + value.error.message;
    if constexpr (requires { value.sequence; }) text += fmt::format(" {}", value.sequence);
    if constexpr (requires { value.received; }) text += fmt::format(" got {}", value.received);
    if constexpr (requires { value.epoch; }) text += fmt::format(" {} for {}", value.epoch, value.peer_epoch);
    if constexpr (requires { value.losses; }) text += " " + value.losses.text();
    if constexpr (requires { value.failure->message; }) text += value.failure ? " " + value.failure->message : "";
    if constexpr (requires { value.decided; }) text += value.decided ? " decided" : " proposed";
    // clang-format on
    return text;
  };
  return std::visit(summarize, variant);
}

std::string describe_frame(const Rope& frame, const End& end) {
  if (end.local) {
    const auto reply = local::decode_reply(body_of(frame));
    return reply ? "a client: " + summary(*reply) : "a client";
  }
  const std::string peer = end.peer ? Network::name_of(end.peer->host) : "nobody yet";
  const Bytes body = body_of(frame);
  if (body.view().starts_with('{')) return peer + ": a pairwise frame";
  const auto message = mesh::decode_link_message(body);
  const auto carried = carried_by(frame);
  return fmt::format("{}: {} {}", peer, message ? summary(*message) : "",
                     carried ? summary(*carried) : "");
}

}  // namespace

std::string describe(const Event& event) { return "<- " + summary(event); }

std::string describe(const Action& action, const std::map<Handle, End*>& ends) {
  const auto* send = std::get_if<action::Send>(&action);
  if (send == nullptr || !ends.contains(send->handle)) return summary(action);
  return summary(action) + " to " + describe_frame(send->bytes, *ends.at(send->handle));
}

std::optional<mesh::Message> carried_by(const Rope& frame) {
  auto message = mesh::decode_link_message(body_of(frame));
  auto* carry = message ? std::get_if<mesh::Carry>(&*message) : nullptr;
  if (carry == nullptr) return std::nullopt;
  return mesh::decode_carried(std::move(carry->message).to_bytes());
}

}  // namespace rdzv::sim
