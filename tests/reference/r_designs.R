# Reference values for competing events, weights, strata and rivals. Run it in this folder.
suppressPackageStartupMessages({
  library(survival); library(riskRegression); library(cmprsk); library(jsonlite)
  library(pmsampsize); library(metafor)
})
AT <- 2

cohort <- function(tied) {
  set.seed(11)
  n <- 240
  d <- data.frame(x = round(rnorm(n), 3), z = rbinom(n, 1, 0.4), centre = sample(6, n, TRUE))
  d$w <- round(runif(n, 0.3, 4), 2)
  first <- rexp(n, 0.2 * exp(0.7 * d$x + 0.4 * d$z + 0.1 * d$centre))
  second <- rexp(n, 0.2 * exp(-0.3 * d$x))
  end <- runif(n, 0, 7)
  d$time <- pmin(first, second, end)
  d$cause <- ifelse(d$time == first, 1, ifelse(d$time == second, 2, 0))
  d$time <- if (tied) ceiling(d$time * 2) / 2 else round(d$time, 7)
  d$risk <- round(plogis(0.9 * d$x - 0.5), if (tied) 1 else 6) * 0.9 + 0.05
  d$rival <- 0.3 + 0.15 * d$z + 0.01 * d$centre
  d$id <- seq_len(n)
  d
}

fitted <- function(fit) list(coef = unname(coef(fit)), se = unname(sqrt(diag(vcov(fit)))))
ordered <- function(found) list(c = unname(found$concordance), se = sqrt(drop(found$var)))
curve <- function(fit, state = NULL) {
  found <- summary(fit, times = 1:4)
  if (is.null(state)) return(list(risk = 1 - found$surv, se = found$std.err))
  list(risk = found$pstate[, state], se = found$std.err[, state])
}
scored <- function(d, status) {
  d$status <- status
  found <- Score(list(rival = d$rival, own = d$risk), Hist(time, status) ~ 1, data = d, times = AT,
                 cause = 1, metrics = c("auc", "brier"), cens.model = "km")
  plain <- function(x) lapply(as.data.frame(x), function(v) if (is.factor(v)) as.character(v) else v)
  list(auc = plain(found$AUC$score), brier = plain(found$Brier$score),
       auc_contrasts = plain(found$AUC$contrasts), brier_contrasts = plain(found$Brier$contrasts))
}

one <- function(tied) {
  d <- cohort(tied)
  d$state <- factor(d$cause)
  d$event <- d$cause == 1
  long <- finegray(Surv(time, state) ~ ., data = d, etype = "1")
  gray <- coxph(Surv(fgstart, fgstop, fgstatus) ~ x + z, long, weights = fgwt, cluster = id)
  list(
    data = as.list(d[c("time", "cause", "x", "z", "centre", "w", "risk", "rival")]),
    aalen_johansen = curve(survfit(Surv(time, state) ~ 1, d), 2),
    competing_incidence = curve(survfit(Surv(time, state) ~ 1, d), 3),
    weighted_aalen_johansen = curve(survfit(Surv(time, state) ~ 1, d, weights = w), 2),
    weighted_kaplan_meier = curve(survfit(Surv(time, event) ~ 1, d, weights = w, robust = TRUE)),
    competing_c = ordered(concordance(Surv(fgstart, fgstop, fgstatus) ~ risk, long, weights = fgwt,
                                      cluster = id, reverse = TRUE)),
    weighted_c = ordered(concordance(Surv(time, event) ~ risk, d, weights = w, reverse = TRUE)),
    stratified_c = ordered(concordance(Surv(time, event) ~ risk + strata(centre), d, reverse = TRUE)),
    fine_gray = fitted(gray),
    fine_gray_risk = 1 - drop(summary(survfit(gray, data.frame(x = 1, z = 1)), times = AT)$surv),
    weighted_cox = fitted(coxph(Surv(time, event) ~ x + z, d, weights = w, robust = TRUE)),
    stratified_cox = fitted(coxph(Surv(time, event) ~ x + z + strata(centre), d)),
    weighted_stratified_cox = fitted(
      coxph(Surv(time, event) ~ x + z + strata(centre), d, weights = w, robust = TRUE)),
    gray_test = unname(cuminc(d$time, d$cause, d$centre %% 3)$Tests[1, c("stat", "df")]),
    competing_score = scored(d, d$cause),
    score = scored(d, as.integer(d$event))
  )
}

size <- function(r2, parameters, rate, horizon, follow_up) {
  found <- pmsampsize(type = "s", csrsquared = r2, parameters = parameters, rate = rate,
                      timepoint = horizon, meanfup = follow_up)
  list(given = list(r2 = r2, parameters = parameters, rate = rate, horizon = horizon,
                    follow_up = follow_up),
       n = found$sample_size, criteria = unname(found$results_table[1:3, 1]))
}

pooling <- function() {
  y <- c(0.62, 1.10, 0.35, 0.88, 0.71, 1.35, 0.20)
  se <- c(0.15, 0.22, 0.18, 0.12, 0.30, 0.25, 0.21)
  fit <- rma(y, sei = se, method = "REML", test = "adhoc", control = list(threshold = 1e-12))
  found <- predict(fit)
  list(y = y, se = se, estimate = found$pred, lower = found$ci.lb, upper = found$ci.ub,
       tau2 = fit$tau2, i2 = fit$I2, prediction = c(found$pi.lb, found$pi.ub))
}

packages <- c("survival", "riskRegression", "cmprsk", "pmsampsize", "metafor")
write_json(list(
  versions = sapply(packages, function(p) packageDescription(p)$Version, simplify = FALSE),
  untied = one(FALSE), tied = one(TRUE), pooling = pooling(),
  sample_size = list(size(0.051, 30, 0.065, 2, 2.07), size(0.2, 10, 0.1, 5, 4),
                     size(0.5, 8, 0.3, 1, 3), size(0.1, 3, 0.01, 10, 7.5),
                     size(0.35, 25, 0.02, 3, 6))
), "r_designs.json", auto_unbox = TRUE, digits = NA)
