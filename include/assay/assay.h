/* Assay: a neural-network compiler and runtime that checks its own answers. This header includes all the others.
 *
 * Conventions, unless a comment says otherwise:
 * - A call that can fail returns an assay_status and, if `error` is not NULL, describes the failure there.
 * - An option struct starts with `size`, to be set to its sizeof. Zero is the default of every other member, and a
 *   NULL options pointer asks for all defaults.
 * - A struct of yours that the library fills in, such as assay_score, starts with `size` too.
 * - A struct that the library hands out by pointer may grow at its end: do not copy it or index past it. An enumeration
 *   may gain values. assay_error, assay_allocator, assay_attribute and every struct that another holds by value,
 *   such as assay_shape, assay_tensor and assay_wrong_element, never change.
 * - What comes back through a pointer to a pointer is yours: release a model, session, network or trainer with its
 *   _close, and anything else with its _free. Both accept NULL. A pointer that is returned, or that lies in a result,
 *   stays the library's.
 * - Options and strings are needed during the call alone, and callbacks come on the calling thread.
 * - Threads may share a model, and results, which never change. Any other handle belongs to one thread at a time, also
 *   where it is passed as const. */
#ifndef ASSAY_ASSAY_H
#define ASSAY_ASSAY_H

#include <assay/base.h>
#include <assay/compile.h>
#include <assay/convert.h>
#include <assay/custom.h>
#include <assay/cut.h>
#include <assay/device.h>
#include <assay/image.h>
#include <assay/list.h>
#include <assay/model.h>
#include <assay/narrow.h>
#include <assay/network.h>
#include <assay/pair.h>
#include <assay/probe.h>
#include <assay/profile.h>
#include <assay/quantize.h>
#include <assay/ranking.h>
#include <assay/reduce.h>
#include <assay/samples.h>
#include <assay/session.h>
#include <assay/tensor.h>
#include <assay/train.h>
#include <assay/verify.h>

#endif
