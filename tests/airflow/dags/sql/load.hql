insert overwrite table {{ params.table }} partition (day = '{{ macros.ds_add(ds, -1) }}') select 1
