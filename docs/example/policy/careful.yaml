_target_: careful_acap.CarefulACAP
