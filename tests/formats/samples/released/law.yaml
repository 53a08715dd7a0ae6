version: 1
run: {steps: 4000}
schedules:
  - name: warmup-cosine
    peak_lr: 3.0e-04
    warmup: {length: 10%}
    phases:
      - {shape: cosine, to: 10%}
law:
  L0: 2.8355688339801626
  A: 0.6102422736936197
  alpha: 0.4509889424855226
  B: 466.390900490703
  C: 5.739072203622218
  beta: 0.4996917806632799
  gamma: 0.5002064383222519
  error: 4.8e-03
  seen: {lowest_peak: 3.0e-04, highest_peak: 3.0e-04, lowest_rate: 3.0e-05, steps: 4000, first_area: 0.06075}
  meta:
    runs:
      - {name: loss.csv, error: 5.6e-04, left_out_error: null}
    doubts: ['With fewer than three runs none can be left out, so the error on a new schedule is unknown,
        and probably larger than the fit''s.', One run hardly tells the gain from its decay from that
        of training longer.]
view: {law: own}
