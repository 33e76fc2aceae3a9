// ipukit_shim.h on PopART. Build it against your own SDK with the command in build-command.txt.
#include "ipukit_shim.h"

#include <algorithm>
#include <map>
#include <memory>
#include <new>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include <popart/dataflow.hpp>
#include <popart/devicemanager.hpp>
#include <popart/error.hpp>
#include <popart/inputshapeinfo.hpp>
#include <popart/patterns/patterns.hpp>
#include <popart/session.hpp>
#include <popart/sessionoptions.hpp>
#include <popart/stepio.hpp>
#include <popart/tensorinfo.hpp>
#include <popart/version.hpp>

#include "poplar_calls.hpp"

namespace {

// An input or output of a model.
struct Stream {
  popart::TensorId id;
  popart::TensorInfo info;
};

} // namespace

struct ipukit_device {
  std::shared_ptr<popart::DeviceInfo> info;
  popart::SyncPattern syncPattern;
};

struct ipukit_executable {
  std::string bytes;
};

struct ipukit_program {
  std::unique_ptr<popart::InferenceSession> session;
  std::vector<Stream> inputs;
  std::vector<Stream> outputs;
};

namespace {

// The largest pod.
constexpr uint32_t maxIpus = 256;

thread_local ipukit_error_kind lastErrorKind = IPUKIT_ERROR_OTHER;
thread_local std::string lastErrorMessage;

ipukit_error_kind kindOf(const std::exception &error) {
  using poplar_calls::is;
  if (is<popart::memory_allocation_err>(error)) return IPUKIT_ERROR_TILE_MEMORY;
  if (is<popart::error>(error)) return IPUKIT_ERROR_POPART;
  if (is<std::bad_alloc>(error)) return IPUKIT_ERROR_HOST_MEMORY;
  if (is<std::invalid_argument>(error)) return IPUKIT_ERROR_INVALID_ARGUMENT;
  return poplar_calls::kindOf(error);
}

ipukit_status fail(ipukit_error_kind kind, const char *message) noexcept {
  lastErrorKind = kind;
  try {
    lastErrorMessage = message;
  } catch (const std::bad_alloc &) {
    lastErrorMessage.clear();
  }
  return IPUKIT_FAILED;
}

// Every function that can throw runs its body through this.
template <typename Body> ipukit_status guarded(Body body) noexcept {
  try {
    return body();
  } catch (const std::exception &error) {
    return fail(kindOf(error), error.what());
  } catch (...) {
    return fail(IPUKIT_ERROR_OTHER, "an exception of unknown type");
  }
}

template <typename Items, typename Element>
ipukit_status copyOut(const Items &items, Element *buffer, size_t capacity,
                      size_t *length) noexcept {
  *length = items.size();
  if (items.size() > capacity) return IPUKIT_BUFFER_TOO_SMALL;
  std::copy(items.begin(), items.end(), buffer);
  return IPUKIT_OK;
}

popart::DeviceManager &manager() { return popart::DeviceManager::createDeviceManager(); }

// With tiles at 0, the devices keep all of theirs.
std::vector<std::shared_ptr<popart::DeviceInfo>> hardware(popart::SyncPattern pattern, int ipus,
                                                          int tiles) {
  return manager().enumerateDevices(pattern, ipus, popart::DeviceType::Ipu,
                                    popart::DeviceConnectionType::Always, tiles);
}

ipukit_device *newDevice(std::shared_ptr<popart::DeviceInfo> info, popart::SyncPattern pattern) {
  if (!info) throw std::invalid_argument("there is no such device");
  return new ipukit_device{std::move(info), pattern};
}

std::vector<Stream> streamsOf(const ipukit_port *ports, size_t count) {
  std::vector<Stream> streams;
  for (size_t i = 0; i < count; ++i) {
    const ipukit_port &port = ports[i];
    const popart::Shape shape(port.dims, port.dims + port.rank);
    streams.push_back({port.name, popart::TensorInfo(std::string(port.data_type), shape)});
  }
  return streams;
}

popart::SessionOptions optionsOf(const ipukit_model &model) {
  popart::SessionOptions options;
  // ipukit caches executables itself, whatever POPART_CACHE_DIR says.
  options.enableEngineCaching = false;
  options.virtualGraphMode = popart::VirtualGraphMode::Manual;
  for (size_t i = 0; i < model.option_count; ++i) {
    options.engineOptions[model.options[i].name] = model.options[i].value;
  }
  return options;
}

std::unique_ptr<popart::InferenceSession> newSession(const ipukit_device &device,
                                                     const ipukit_model &model,
                                                     const popart::SessionOptions &options) {
  // These replace the types in the file, which matters: PopART cannot stream 64-bit integers.
  popart::InputShapeInfo shapes;
  for (const Stream &input : streamsOf(model.inputs, model.input_count)) {
    shapes.add(input.id, input.info);
  }
  std::vector<popart::TensorId> anchors;
  for (size_t i = 0; i < model.output_count; ++i) anchors.emplace_back(model.outputs[i].name);
  const popart::DataFlow oneBatch(1, anchors, popart::AnchorReturnType("All"));

  // With no name, the engine writes its reports to autoReport.directory itself.
  const std::string name;
  return popart::InferenceSession::createFromOnnxModel(
      std::string(model.onnx, model.onnx + model.onnx_bytes), oneBatch, device.info, shapes,
      options, popart::Patterns(), name);
}

// PopART copies as many bytes as its own tensor has, without looking at the buffer's size.
void checkStreams(const popart::Session &session, const std::vector<Stream> &streams) {
  for (const Stream &stream : streams) {
    // An input that no op reads is pruned.
    if (!session.hasInfo(stream.id)) continue;
    const popart::TensorInfo found = session.getInfo(stream.id);
    if (found.dataType() != stream.info.dataType() || found.nelms() != stream.info.nelms()) {
      throw std::invalid_argument("PopART compiled '" + stream.id + "' as " +
                                  std::to_string(found.nelms()) + " of " + found.data_type() +
                                  ", but the plan has " + std::to_string(stream.info.nelms()) +
                                  " of " + stream.info.data_type());
    }
  }
}

template <typename Data, typename Buffer>
std::map<popart::TensorId, Data> bindBuffers(const std::vector<Stream> &streams,
                                             const Buffer *buffers, size_t count) {
  if (count != streams.size()) throw std::invalid_argument("the number of buffers is wrong");
  std::map<popart::TensorId, Data> bound;
  for (size_t i = 0; i < count; ++i) {
    if (buffers[i].bytes != static_cast<size_t>(streams[i].info.nbytes())) {
      throw std::invalid_argument("the buffer for '" + streams[i].id + "' has the wrong size");
    }
    Data &data = bound[streams[i].id];
    data.data = buffers[i].data;
    data.info = streams[i].info;
  }
  return bound;
}

} // namespace

uint32_t ipukit_abi_version(void) { return IPUKIT_ABI_VERSION; }

ipukit_status ipukit_last_error(ipukit_error_kind *kind, uint8_t *message, size_t capacity,
                                size_t *length) {
  *kind = lastErrorKind;
  return copyOut(lastErrorMessage, message, capacity, length);
}

ipukit_status ipukit_sdk_version(uint8_t *text, size_t capacity, size_t *length) {
  return guarded([&] {
    const std::string version = popart::core::versionString();
    return copyOut(version + " " + popart::core::packageHash(), text, capacity, length);
  });
}

ipukit_status ipukit_enumerate(uint32_t ipus, uint32_t *ids, size_t capacity, size_t *length) {
  return guarded([&] {
    std::vector<int> found;
    for (uint32_t size = 1; size <= maxIpus; size *= 2) {
      if (ipus != 0 && ipus != size) continue;
      for (const auto &device : hardware(popart::SyncPattern::Full, static_cast<int>(size), 0)) {
        found.push_back(device->getId());
      }
    }
    return copyOut(found, ids, capacity, length);
  });
}

ipukit_status ipukit_device_open(uint32_t id, const char *sync_pattern, ipukit_device **device) {
  return guarded([&] {
    const auto pattern = popart::syncPatternFromString(sync_pattern);
    *device = newDevice(manager().getDevice(pattern, id), pattern);
    return IPUKIT_OK;
  });
}

ipukit_status ipukit_device_open_offline(const char *architecture, uint32_t ipus,
                                         const char *sync_pattern, uint8_t gateway_mode,
                                         ipukit_device **device) {
  return guarded([&] {
    const std::map<std::string, std::string> options{
        {"ipuVersion", architecture},
        {"numIPUs", std::to_string(ipus)},
        {"syncPattern", sync_pattern},
        {"gatewayMode", gateway_mode ? "true" : "false"},
    };
    const auto pattern = popart::syncPatternFromString(sync_pattern);
    *device = newDevice(manager().createOfflineIPUDevice(options), pattern);
    return IPUKIT_OK;
  });
}

ipukit_status ipukit_device_limit_tiles(ipukit_device *device, uint32_t tiles_per_ipu) {
  return guarded([&] {
    // PopART makes virtual devices only while it enumerates. They cover the same IPUs as before.
    const auto ipus = device->info->getDriverIds();
    const int tiles = static_cast<int>(tiles_per_ipu);
    for (auto &candidate : hardware(device->syncPattern, device->info->getNumIpus(), tiles)) {
      if (candidate->getDriverIds() == ipus) {
        device->info = std::move(candidate);
        return IPUKIT_OK;
      }
    }
    throw std::invalid_argument("the device is no longer listed");
  });
}

void ipukit_device_free(ipukit_device *device) {
  guarded([&] { return device->info->isAttached() ? ipukit_device_detach(device) : IPUKIT_OK; });
  delete device;
}

ipukit_status ipukit_device_target(ipukit_device *device, ipukit_target *target) {
  return guarded([&] {
    const popart::DeviceInfo &info = *device->info;
    target->bytes_per_tile = poplar_calls::bytesPerTile(info.getTarget());
    target->clock_hz = poplar_calls::clockHz(info.getTarget());
    target->ipus = static_cast<uint32_t>(info.getNumIpus());
    target->tiles_per_ipu = static_cast<uint32_t>(info.getTilesPerIPU());
    target->workers = static_cast<uint32_t>(info.getNumWorkerContexts());
    return IPUKIT_OK;
  });
}

ipukit_status ipukit_device_architecture(ipukit_device *device, uint8_t *text, size_t capacity,
                                         size_t *length) {
  return guarded([&] { return copyOut(device->info->getIpuVersion(), text, capacity, length); });
}

ipukit_status ipukit_device_child_ids(ipukit_device *device, uint32_t *ids, size_t capacity,
                                      size_t *length) {
  return guarded([&] { return copyOut(device->info->getChildIds(), ids, capacity, length); });
}

ipukit_status ipukit_device_driver_ids(ipukit_device *device, uint32_t *ids, size_t capacity,
                                       size_t *length) {
  return guarded([&] { return copyOut(device->info->getDriverIds(), ids, capacity, length); });
}

ipukit_status ipukit_device_driver_version(ipukit_device *device, uint8_t *text, size_t capacity,
                                           size_t *length) {
  return guarded([&] { return copyOut(device->info->getVersion(), text, capacity, length); });
}

ipukit_status ipukit_device_attach(ipukit_device *device, uint8_t *attached) {
  return guarded([&] {
    *attached = device->info->attach();
    return IPUKIT_OK;
  });
}

ipukit_status ipukit_device_detach(ipukit_device *device) {
  return guarded([&] {
    device->info->detach();
    return IPUKIT_OK;
  });
}

ipukit_status ipukit_compile(ipukit_device *device, const ipukit_model *model,
                             ipukit_progress progress, void *context,
                             ipukit_executable **executable) {
  return guarded([&] {
    popart::SessionOptions options = optionsOf(*model);
    options.compilationProgressLogger = [=](int done, int total) {
      progress(context, static_cast<uint32_t>(done), static_cast<uint32_t>(total));
    };
    std::ostringstream out;
    out.exceptions(std::ios::badbit);
    // Poplar gives profile.pop its final name when the session is destroyed, which is here.
    newSession(*device, *model, options)->compileAndExport(out);
    *executable = new ipukit_executable{out.str()};
    return IPUKIT_OK;
  });
}

ipukit_status ipukit_executable_export(ipukit_executable *executable, uint8_t *bytes,
                                       size_t capacity, size_t *length) {
  return copyOut(executable->bytes, bytes, capacity, length);
}

void ipukit_executable_free(ipukit_executable *executable) { delete executable; }

ipukit_status ipukit_program_load(ipukit_device *device, const ipukit_model *model,
                                  const uint8_t *executable, size_t executable_bytes,
                                  ipukit_program **program) {
  return guarded([&] {
    ipukit_program loaded{newSession(*device, *model, optionsOf(*model)),
                          streamsOf(model->inputs, model->input_count),
                          streamsOf(model->outputs, model->output_count)};
    loaded.session->loadExecutableFromStream(std::make_shared<std::istringstream>(
        std::string(executable, executable + executable_bytes)));
    loaded.session->prepareDevice();
    checkStreams(*loaded.session, loaded.inputs);
    checkStreams(*loaded.session, loaded.outputs);
    loaded.session->weightsFromHost();
    *program = new ipukit_program(std::move(loaded));
    return IPUKIT_OK;
  });
}

ipukit_status ipukit_program_run(ipukit_program *program, const ipukit_input *inputs,
                                 size_t input_count, const ipukit_output *outputs,
                                 size_t output_count) {
  return guarded([&] {
    const auto in = bindBuffers<popart::ConstVoidData>(program->inputs, inputs, input_count);
    const auto out = bindBuffers<popart::MutableVoidData>(program->outputs, outputs, output_count);
    const auto ignore = [](popart::TensorId) {};
    popart::StepIOCallback io(
        // There is no next batch to prefetch, which empty data tells PopART.
        [&](popart::TensorId id, bool prefetch) {
          return prefetch ? popart::ConstVoidData() : in.at(id);
        },
        ignore, [&](popart::TensorId id) { return out.at(id); }, ignore);
    program->session->run(io);
    return IPUKIT_OK;
  });
}

void ipukit_program_free(ipukit_program *program) { delete program; }
