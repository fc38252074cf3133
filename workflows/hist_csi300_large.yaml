# hist_csi300.yaml with more and wider networks, for a GPU. Two CPU cores take about half an hour; lower n_seeds for less.
experiment_name: hist_csi300_large

qlib_init:
  region: cn
  logging_level: WARNING
  exp_manager:
    class: ExpManager
    module_path: qlib_ext.host.tracking
    kwargs: {}

task:
  model:
    class: HIST
    module_path: qlib_ext.models
    kwargs:
      hidden_size: 128
      num_layers: 1
      centre: true
      hidden: false  # this module doubles the time and gained nothing on validation
      horizons: [2, 5, 10]
      head_weights: [1, 1, 0, 0]  # the 5 and 10-day returns only help to train
      discount_common: 0.55
      jitter: 0.5
      groups: 8
      group_size: 160
      n_epochs: 10
      lr: 0.003
      early_stop: 3
      seed: 0
      n_seeds: 12
      GPU: 0
  dataset:
    class: DatasetH
    module_path: qlib.data.dataset
    kwargs:
      handler:
        class: ConceptAlpha360
        module_path: qlib_ext.handlers
        kwargs:
          instruments: csi300
          train_instruments: all
          start_time: 2008-01-01
          end_time: 2020-08-01
          fit_start_time: 2008-01-01
          fit_end_time: 2014-12-31
          # The daily features are normalised day by day, and the model ranks the labels.
          infer_processors: []
          learn_processors: []
          label: ["Ref($close, -2) / Ref($close, -1) - 1"]
      segments:
        train: [2008-01-01, 2014-12-31]
        valid: [2015-01-01, 2016-12-31]
        test: [2017-01-01, 2020-08-01]
  record:
    - class: SignalRecord
      module_path: qlib.workflow.record_temp
      kwargs: {model: <MODEL>, dataset: <DATASET>}
    - class: SigAnaRecord
      module_path: qlib.workflow.record_temp
      kwargs: {ana_long_short: false, ann_scaler: 252}
    - class: FastPortAnaRecord
      module_path: qlib_ext.records
      kwargs:
        config:
          strategy:
            class: TopkDropoutStrategy
            module_path: qlib.contrib.strategy
            kwargs: {signal: <PRED>, topk: 50, n_drop: 5}
          backtest:
            start_time: 2017-01-01
            end_time: 2020-08-01
            account: 100000000
            benchmark: SH000300
            exchange_kwargs:
              limit_threshold: 0.095
              deal_price: close
              open_cost: 0.0005
              close_cost: 0.0015
              min_cost: 5
    - class: FactorRecord
      module_path: qlib_ext.records
      kwargs: {}
    - class: ReportRecord
      module_path: qlib_ext.records
      kwargs: {}
