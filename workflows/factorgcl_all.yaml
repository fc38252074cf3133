# FactorGCL on the whole market, with a 20-day label, tested in 20 groups that are rebalanced monthly.
experiment_name: factorgcl_all

qlib_init:
  region: cn
  logging_level: WARNING
  exp_manager:
    class: ExpManager
    module_path: qlib_ext.host.tracking
    kwargs: {}

task:
  model:
    class: FactorGCL
    module_path: qlib_ext.models
    kwargs:
      hidden_size: 64
      num_layers: 1
      prototypes: 32
      gamma: 0.01
      common_weight: 0.5
      neutralise: 0.25
      horizons: [5, 10]
      epoch_steps: 100
      n_epochs: 5
      lr: 0.003
      early_stop: 2
      seed: 0
      n_seeds: 3
      GPU: 0
  dataset:
    class: DatasetH
    module_path: qlib.data.dataset
    kwargs:
      handler:
        class: ConceptAlpha360
        module_path: qlib_ext.handlers
        kwargs:
          instruments: all
          min_listed_days: 60
          drop_indices: true
          start_time: 2008-01-01
          end_time: 2020-08-01
          fit_start_time: 2008-01-01
          fit_end_time: 2014-11-30
          # The daily features are normalised day by day, and the model ranks the labels.
          infer_processors: []
          learn_processors: []
          label: ["Ref($close, -21) / Ref($close, -1) - 1"]
      segments:
        train: [2008-01-01, 2014-11-30]
        valid: [2015-01-01, 2016-11-30]
        test: [2017-01-01, 2020-08-01]
  record:
    - class: SignalRecord
      module_path: qlib.workflow.record_temp
      kwargs: {model: <MODEL>, dataset: <DATASET>}
    - class: SigAnaRecord
      module_path: qlib.workflow.record_temp
      kwargs: {ana_long_short: false, ann_scaler: 252}
    - class: FactorRecord
      module_path: qlib_ext.records
      kwargs: {groups: 20, rebalance: monthly}
    - class: ReportRecord
      module_path: qlib_ext.records
      kwargs: {}
