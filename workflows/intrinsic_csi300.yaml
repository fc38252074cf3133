# The intrinsic-embedding model on CSI300. It needs prices from 2019 to mid-2023, which Qlib's public data lacks, and
# fund holdings: qlib-ext data import holdings FILE. The stock encoder also learns from the years before the holdings.
experiment_name: intrinsic_csi300

qlib_init:
  region: cn
  logging_level: WARNING
  exp_manager:
    class: ExpManager
    module_path: qlib_ext.host.tracking
    kwargs: {}

task:
  model:
    class: IntrinsicEmbedding
    module_path: qlib_ext.models
    kwargs:
      variant: trend  # or lstm, static, state
      hidden_size: 64
      num_layers: 1
      dimensions: 32
      state_days: 10
      ranking_weight: 1.0
      horizons: [2, 5]
      head_weights: [1, 1, 0]  # the 5-day return only helps to train
      n_epochs: 8
      lr: 0.003
      early_stop: 4
      seed: 0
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
          start_time: 2019-01-01
          end_time: 2023-06-30
          fit_start_time: 2019-01-01
          fit_end_time: 2022-04-30
          # The daily features are normalised day by day, and the model ranks the labels.
          infer_processors: []
          learn_processors: []
          label: ["Ref($close, -2) / Ref($close, -1) - 1"]
      segments:
        train: [2019-01-01, 2022-04-30]
        valid: [2022-05-01, 2022-08-31]
        test: [2022-09-01, 2023-06-30]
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
            start_time: 2022-09-01
            end_time: 2023-06-30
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
      kwargs: {top: [10, 30, 50]}  # precision, MAP and MRR at each length
    - class: ReportRecord
      module_path: qlib_ext.records
      kwargs: {}
