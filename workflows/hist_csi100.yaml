# HIST on CSI100, with the benchmark's dates and costs. It learns from the whole market.
experiment_name: hist_csi100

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
      hidden_size: 64
      num_layers: 1
      centre: true
      horizons: [2, 5, 10]
      head_weights: [1, 1, 0, 0]  # the 5 and 10-day returns only help to train
      discount_common: 0.55
      jitter: 0.4
      groups: 8
      group_size: 160
      n_epochs: 9
      lr: 0.003
      early_stop: 3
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
          instruments: csi100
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
            kwargs: {signal: <PRED>, topk: 20, n_drop: 2}
          backtest:
            start_time: 2017-01-01
            end_time: 2020-08-01
            account: 100000000
            benchmark: SH000903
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
