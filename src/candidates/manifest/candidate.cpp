#include "candidates/manifest/candidate.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "candidates/manifest/manifest.hpp"
#include "candidates/manifest/prepare.hpp"
#include "candidates/plugin/staging.hpp"
#include "core/file.hpp"
#include "problem/packed_cache.hpp"

namespace fmha {
namespace {

constexpr int64_t kManifestSchema = 1;

/// A manifest that is older than some format may use the names of that one's tensors for its workspaces.
bool knows_tensor(const Features& supports, std::string_view name) {
  if (name == "mask" || name == "look_ups") return supports.contains("mask") || supports.contains("score");
  if (name == "alibi_slopes") return supports.contains("alibi");
  if (name.ends_with("_block_scale"))
    return supports.contains("mxfp8") || (name != "q_block_scale" && supports.contains("nvfp4"));
  if (!name.starts_with("extra_") && name != "indices_in_kvcache" && name != "topk_length") return true;
  return std::ranges::any_of(packed_layouts(),
                             [&](const PackedLayout& layout) { return supports.contains(name_of(layout.format)); });
}

/// Those that a problem lacks are null pointers.
std::vector<std::string> tensor_names(const Problem& problem, const Features& supports) {
  std::vector<std::string> names;
  for (const TensorKind& tensor : operation_of(problem).tensors)
    if (knows_tensor(supports, tensor.name)) names.emplace_back(tensor.name);
  return names;
}

JsonNode read_root(const std::string& path) { return parse_json(read_file(path, kMaxConfigBytes), path); }

void remove_members(JsonNode& object, const std::vector<std::string>& keys) {
  std::erase_if(object.children, [&](const JsonNode& member) { return std::ranges::count(keys, member.key) > 0; });
}

/// Turns a manifest into one for `fmha-bench launch`, by putting each expression's value in its place.
class Resolver {
 public:
  explicit Resolver(Fit& fit) : fit_(fit) {}

  void resolve_members(JsonNode& object) {
    static const std::set<std::string> kTexts{"source", "entry", "name", "buffer", "start", "fill", "dtype"};
    const bool has_users_keys = object.key == "defines" || object.key == "workspaces";
    if (object.key == "tensor_map" && object.find("dtype") == nullptr) add_dtype(object);
    for (JsonNode& member : object.children)
      if (has_users_keys || !kTexts.contains(member.key)) resolve(member);
  }

  /// False if its "if" does not hold.
  bool applies(JsonNode& launch) {
    if (const JsonNode* condition = launch.find("if"); condition != nullptr && !fit_.scope.holds(*condition))
      return false;
    remove_members(launch, {"if"});
    return true;
  }

 private:
  void resolve(JsonNode& node) {
    if (node.kind == JsonNode::Kind::kObject) return resolve_members(node);
    for (JsonNode& item : node.children) resolve(item);
    if (node.kind == JsonNode::Kind::kScalar && !is_literal(node.text)) node.text = text_of(fit_.scope.value_of(node));
  }

  void add_dtype(JsonNode& map) const {
    const auto tensor = std::ranges::find(fit_.tensors, map.at("buffer").scalar(), &TensorSpec::name);
    if (tensor != fit_.tensors.end())
      map.children.push_back({JsonNode::Kind::kScalar, map.origin, "dtype",
                              std::string(tensor->format.name == "fp8" ? "u8" : tensor->format.name)});
  }

  Fit& fit_;
};

std::optional<Unsupported> check_device(const Plan& plan, const DeviceSpec& device) {
  for (const Launch& launch : plan.launches) {
    if (launch.shape.shared_bytes > device.shared_bytes_per_block)
      return unsupported("it needs {} bytes of shared memory and {} has {}", launch.shape.shared_bytes, device.id,
                         device.shared_bytes_per_block);
    if (!device.capabilities().runs_cubins && launch.kernel.path.ends_with(".cubin"))
      return unsupported("the simulator runs PTX: give the kernel as a .cu or .ptx file, not a cubin");
  }
  return std::nullopt;
}

class ManifestCandidate final : public Candidate {
 public:
  ManifestCandidate(std::string request, std::string path)
      : Candidate(std::move(request)), path_(std::move(path)), launches_(read_root(path_)) {
    if (const JsonNode* schema = launches_.find("schema"); schema != nullptr && schema->integer(1) > kManifestSchema)
      schema->fail(fmt::format("this manifest needs a newer fmha-bench: this one reads schema {}", kManifestSchema));
    std::vector<std::string> own_keys = Traits::keys();
    own_keys.emplace_back("schema");
    std::vector<std::string> keys = manifest_keys();
    keys.insert(keys.end(), own_keys.begin(), own_keys.end());
    launches_.allow_only(keys);
    traits_ = Traits::read(launches_);
    remove_members(launches_, own_keys);
  }

  TuningAxes tuning_axes() const override { return {traits_.tuning_axes()}; }
  Features features() const override { return traits_.supports; }

  OrUnsupported<Plan> preview(const Problem& problem, const Tuning& requested, const Target& target) const override {
    if (std::optional<Unsupported> why = check_features(problem)) return *why;
    try {
      OrUnsupported<Resolved> resolved = resolve(problem, requested, target.device);
      if (!resolved) return resolved.why();
      return std::move(resolved->manifest.plan);
    } catch (const InputError& error) {
      throw InputError("{} (for {})", error.what(), id_of(problem));
    }
  }

 private:
  OrUnsupported<Alternatives> prepare_supported(const Problem& problem, const Tuning& requested,
                                                const Declarations& added, Device& device) const override {
    const OrUnsupported<Resolved> resolved = resolve(problem, requested, device.spec());
    if (!resolved) return resolved.why();
    PreparedKernel kernel = prepare_manifest(resolved->manifest, device);
    kernel.bind = [bind = std::move(kernel.bind), names = tensor_names(problem, traits_.supports)](Bindings buffers) {
      for (const std::string& name : names) buffers.try_emplace(name, 0);
      return bind(buffers);
    };
    return Alternatives{with_traits(std::move(kernel), traits_, added, resolved->fit, problem, device)};
  }

  struct Resolved {
    Fit fit;
    Manifest manifest;
  };

  OrUnsupported<Resolved> resolve(const Problem& problem, const Tuning& requested, const DeviceSpec& device) const {
    OrUnsupported<Fit> fitted = fit(traits_, problem, requested, device);
    if (!fitted) return fitted.why();
    Resolver resolver(*fitted);
    JsonNode root = launches_;
    for (JsonNode& member : root.children) {
      if (member.key != "launches" || member.items().empty()) continue;
      std::vector<JsonNode> applying;
      for (JsonNode& launch : member.children)
        if (resolver.applies(launch)) applying.push_back(std::move(launch));
      if (applying.empty()) return unsupported("none of its launches is for this problem");
      member.children = std::move(applying);
    }
    resolver.resolve_members(root);

    Manifest manifest = read_manifest(root, path_, tensor_names(problem, traits_.supports));
    if (auto why = check_device(manifest.plan, device)) return *why;
    manifest.plan.tuning = fitted->tuning;
    return Resolved{std::move(*fitted), std::move(manifest)};
  }

  std::string path_;
  JsonNode launches_;  ///< the manifest, less its traits
  Traits traits_;
};

}  // namespace

std::shared_ptr<const Candidate> manifest_candidate(std::string request, const std::string& path) {
  return std::make_shared<ManifestCandidate>(std::move(request), path);
}

std::optional<std::string> name_in_manifest(const std::string& path) {
  const JsonNode root = read_root(path);
  return root.find("name") != nullptr ? std::optional(root.at("name").scalar()) : std::nullopt;
}

}  // namespace fmha
