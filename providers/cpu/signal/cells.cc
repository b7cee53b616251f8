#include "providers/cpu/signal/cells.h"

#include <algorithm>

#include "providers/cpu/signal/gate_function.h"
#include "providers/cpu/signal/plain_cells.h"
#include "providers/cpu/simd/normalize.h"

namespace frit::cpu::recurrent {

template <class T>
Cells<T>::Cells(const Layer& layer, int64_t direction, bool has_peepholes)
    : layer_(layer), functions_(&layer.functions[direction * layer.functions.size() / layer.directions]) {
  using enum GateFunction::Kind;
  is_plain_ = layer.cell != Cell::kRnn && !layer.clip && !layer.couples_gates && !has_peepholes &&
              functions_[0].kind == kSigmoid && functions_[1].kind == kTanh &&
              (layer.cell == Cell::kGru || functions_[2].kind == kTanh);
}

template <class T>
T* Cells<T>::Open(const Units<T>& units, int gate, int function) const {
  T* values = units.sums + gate * units.hidden;
  const T* projected = units.projected + gate * units.hidden;
  if (units.peepholes != nullptr && gate < 3) {
    for (int64_t i = 0; i < units.count; ++i) values[i] += units.peepholes[gate * units.hidden + i] * units.memory[i];
  }
  if constexpr (std::is_same_v<T, float>) {
    AddRows(values, projected, values, units.count);
  } else {
    std::transform(values, values + units.count, projected, values, std::plus());
  }
  if (const std::optional<float> clip = layer_.clip) {
    for (int64_t i = 0; i < units.count; ++i) values[i] = std::clamp<T>(values[i], -*clip, *clip);
  }
  ApplyGate(functions_[function], values, units.count);
  return values;
}

template <class T>
void Cells<T>::Reset(const Units<T>& units) const {
  if constexpr (std::is_same_v<T, float>) {
    if (is_plain_) return ResetPlainGru(units);
  }
  std::copy_n(Open(units, 0, 0), units.count, units.memory);
  const T* reset = Open(units, 1, 0);
  std::transform(reset, reset + units.count, units.before_reset, units.after_reset, std::multiplies());
}

template <class T>
void Cells<T>::Update(const Units<T>& units) const {
  if constexpr (std::is_same_v<T, float>) {
    if (is_plain_) return layer_.cell == Cell::kLstm ? UpdatePlainLstm(units) : UpdatePlainGru(units);
  }
  if (layer_.cell == Cell::kLstm) return UpdateLstm(units);
  if (layer_.cell == Cell::kRnn) {
    std::copy_n(Open(units, 0, 0), units.count, units.next_h);
    return;
  }
  const T *update = units.memory, *candidate = Open(units, 2, 1);
  for (int64_t i = 0; i < units.count; ++i) units.next_h[i] = (1 - update[i]) * candidate[i] + update[i] * units.h[i];
}

template <class T>
void Cells<T>::UpdateLstm(const Units<T>& units) const {
  const T *input = Open(units, 0, 0), *forget = Open(units, 2, 0), *candidate = Open(units, 3, 1);
  T *h = units.next_h, *c = units.memory;
  for (int64_t i = 0; i < units.count; ++i) {
    h[i] = c[i] = (layer_.couples_gates ? 1 - input[i] : forget[i]) * c[i] + input[i] * candidate[i];
  }
  ApplyGate(functions_[2], h, units.count);
  std::transform(h, h + units.count, Open(units, 1, 0), h, std::multiplies());
}

template class Cells<float>;
template class Cells<double>;

}  // namespace frit::cpu::recurrent
