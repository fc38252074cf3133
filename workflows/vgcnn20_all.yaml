# VG-CNN on 20-day graphs of the whole market, with a 20-day label, tested in ten groups that are held for 20 days.
experiment_name: vgcnn20_all

qlib_init:
  region: cn
  logging_level: WARNING
  exp_manager:
    class: ExpManager
    module_path: qlib_ext.host.tracking
    kwargs: {}

task:
  model:
    class: VGCNN
    module_path: qlib_ext.models
    kwargs:
      hidden_size: 32
      horizons: [5, 10]
      head_weights: [1, 0, 0]  # the 5 and 10-day returns only help to train
      n_epochs: 10
      lr: 0.001
      early_stop: 4
      seed: 0
      GPU: 0
  dataset:
    class: DatasetH
    module_path: qlib.data.dataset
    kwargs:
      handler:
        class: VisibilityGraph
        module_path: qlib_ext.handlers
        kwargs:
          instruments: all
          window: 20
          start_time: 2008-01-01
          end_time: 2020-08-01
          fit_start_time: 2008-01-01
          fit_end_time: 2014-11-30
          # The graphs are made from raw bars, and the model ranks the labels.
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
      kwargs: {groups: 10, rebalance: 20}
    - class: ReportRecord
      module_path: qlib_ext.records
      kwargs: {}
