#include "base/text/text.h"

#include <algorithm>
#include <charconv>
#include <numeric>
#include <ranges>

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace penstock {
namespace {

constexpr char lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c + 32) : c; }
constexpr char upper(char c) { return c >= 'a' && c <= 'z' ? static_cast<char>(c - 32) : c; }

// Edits needed to turn one word into the other; swapping two neighbours counts as one.
std::size_t edit_distance(std::string_view left, std::string_view right) {
  std::vector<std::size_t> older(right.size() + 1);
  std::vector<std::size_t> previous(right.size() + 1);
  std::vector<std::size_t> current(right.size() + 1);
  std::ranges::iota(previous, 0);
  for (std::size_t i = 1; i <= left.size(); ++i) {
    current[0] = i;
    for (std::size_t j = 1; j <= right.size(); ++j) {
      const std::size_t change = left[i - 1] == right[j - 1] ? 0 : 1;
      current[j] = std::min({previous[j] + 1, current[j - 1] + 1, previous[j - 1] + change});
      if (i > 1 && j > 1 && left[i - 1] == right[j - 2] && left[i - 2] == right[j - 1]) {
        current[j] = std::min(current[j], older[j - 2] + 1);
      }
    }
    older.swap(previous);
    previous.swap(current);
  }
  return previous.back();
}

// The length of the well-formed character at the start of `bytes`, or 0.
std::size_t character_length(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0x80) return 1;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const std::size_t length = lead < 0xe0 ? 2 : (lead < 0xf0 ? 3 : 4);
  if (bytes.size() < length) return 0;
  if (!std::ranges::all_of(bytes.substr(1, length - 1), is_utf8_continuation)) return 0;
  const auto second = static_cast<unsigned char>(bytes[1]);
  const bool overlong = (lead == 0xe0 && second < 0xa0) || (lead == 0xf0 && second < 0x90);
  const bool unassignable = (lead == 0xed && second > 0x9f) || (lead == 0xf4 && second > 0x8f);
  return overlong || unassignable ? 0 : length;
}

}  // namespace

std::string ascii_lower(std::string_view text) {
  return text | std::views::transform(lower) | std::ranges::to<std::string>();
}

std::string ascii_upper(std::string_view text) {
  return text | std::views::transform(upper) | std::ranges::to<std::string>();
}

bool equals_ignoring_case(std::string_view left, std::string_view right) {
  return std::ranges::equal(left, right, {}, lower, lower);
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kBlank = " \t\r\n";
  const std::size_t first = text.find_first_not_of(kBlank);
  if (first == std::string_view::npos) return text.substr(text.size());
  return text.substr(first, text.find_last_not_of(kBlank) - first + 1);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (std::size_t end = 0; (end = text.find(separator)) != std::string_view::npos;) {
    pieces.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  pieces.push_back(text);
  return pieces;
}

std::optional<std::int64_t> parse_int64(std::string_view text) {
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end()) return std::nullopt;
  return value;
}

std::size_t count_characters(std::string_view utf8) {
  return utf8.size() - static_cast<std::size_t>(std::ranges::count_if(utf8, is_utf8_continuation));
}

std::size_t find_invalid_utf8(std::string_view bytes) {
  for (std::size_t offset = 0; offset < bytes.size();) {
    const std::size_t length = character_length(bytes.substr(offset));
    if (length == 0) return offset;
    offset += length;
  }
  return std::string_view::npos;
}

std::string repair_utf8(std::string_view bytes) {
  std::string repaired;
  for (std::size_t bad = 0; (bad = find_invalid_utf8(bytes)) != std::string_view::npos;) {
    repaired.append(bytes.substr(0, bad)).append("\uFFFD");
    bytes.remove_prefix(bad + 1);
  }
  return repaired.append(bytes);
}

std::string on_one_line(std::string_view bytes) {
  std::string text = repair_utf8(bytes);
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c == 0x7f; }, ' ');
  return text;
}

std::string without_secret(std::string text, std::string_view secret) {
  constexpr std::string_view kMask = "***";
  for (auto at = text.find(secret); !secret.empty() && at != std::string::npos;
       at = text.find(secret, at + kMask.size())) {
    text.replace(at, secret.size(), kMask);
  }
  return text;
}

bool looks_like_key(std::string_view label) {
  constexpr std::size_t kShortestKey = 16;
  constexpr std::size_t kLongestWord = 23;
  constexpr std::string_view kDigits = "0123456789";
  const bool is_hex = label.find_first_not_of("0123456789abcdefABCDEF-") == std::string_view::npos;
  if (is_hex && label.size() > kLongestWord) return true;
  // Some keys have a hyphen or two, but then also capitals, which nobody types in a host name.
  const bool has_digit = label.find_first_of(kDigits) != std::string_view::npos;
  if (has_digit && label.size() >= kShortestKey && label != ascii_lower(label)) return true;
  return std::ranges::any_of(split(label, '-'), [&](std::string_view word) {
    return word.size() > kLongestWord ||
           (word.size() >= kShortestKey && word.find_first_of(kDigits) != std::string_view::npos);
  });
}

std::string mask_addresses(std::string_view text) {
  constexpr std::string_view kMark = "://";
  std::string masked(text);
  const auto mask = [&](std::size_t from, std::size_t to) {
    for (; from < to; ++from) {
      if (static_cast<unsigned char>(masked[from]) < 0x80) masked[from] = '*';
    }
  };
  for (std::size_t mark = 0; (mark = text.find(kMark, mark)) != std::string_view::npos;) {
    const std::string_view scheme = text.substr(0, mark);
    const std::size_t host = mark + kMark.size();
    mark = std::min(text.find_first_of(" \t\n'\"", host), text.size());
    const std::string_view address = text.substr(host, mark - host);
    const bool is_web = scheme.ends_with("http") || scheme.ends_with("https");
    const std::size_t path = is_web ? address.find_first_of("/?#") : std::string_view::npos;
    if (const std::size_t at = address.substr(0, path).rfind('@'); at != std::string_view::npos) {
      mask(host, host + at);
    }
    if (path != std::string_view::npos) mask(host + path + 1, mark);
    if (!is_web) continue;
    std::string_view name = address.substr(0, path);
    name.remove_prefix(name.rfind('@') + 1);
    for (const std::string_view label : split(name.substr(0, name.find(':')), '.')) {
      const auto at = static_cast<std::size_t>(label.data() - text.data());
      if (looks_like_key(label)) mask(at, at + label.size());
    }
  }
  return masked;
}

std::optional<std::string> nearest(std::string_view word, std::span<const std::string> candidates) {
  constexpr std::size_t kLongestWord = 200;
  if (word.size() > kLongestWord) return std::nullopt;
  const std::string wanted = ascii_lower(word);
  std::optional<std::string> best;
  std::size_t best_distance = std::max<std::size_t>(1, word.size() / 3) + 1;
  for (const auto& candidate : candidates) {
    if (candidate.size() > kLongestWord) continue;
    const std::size_t distance = edit_distance(wanted, ascii_lower(candidate));
    if (distance < best_distance) {
      best = candidate;
      best_distance = distance;
    }
  }
  return best;
}

std::string suggest(std::string_view word, std::span<const std::string> candidates) {
  constexpr std::size_t kMostListed = 16;
  if (const auto match = nearest(word, candidates))
    return fmt::format("did you mean '{}'?", *match);
  if (candidates.empty()) return {};
  return fmt::format("choose from: {}{}",
                     fmt::join(candidates | std::views::take(kMostListed), ", "),
                     candidates.size() > kMostListed ? ", ..." : "");
}

}  // namespace penstock
