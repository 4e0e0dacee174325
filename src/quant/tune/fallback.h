#pragma once

#include "harm.h"
#include "planner.h"

/// Which layers stay float for accuracy's sake.
namespace onnxquant {

/// What spares the most noise for a small share of the speed-up that `plan` is predicted to give.
/// The noisier the plan, the larger that share. It must have a speed-up.
Sensitivity affordable_sensitivity(const Planner& planner, const Plan& plan, const Harms& harms);

/// A plan that reaches the level on the trial's samples with few layers float, beyond those that
/// `start` implies. If none does, the one with all of them float.
Plan plan_for_sqnr(Planner& planner, const Trial& trial, const Plan& plan, const Harms& harms,
                   Sensitivity start, double sqnr_db);

}  // namespace onnxquant
