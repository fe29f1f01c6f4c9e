---------------------------- MODULE WrongLocality ---------------------------
(* A footprint that is too small, for the proof and for a run of the pipeline. *)
EXTENDS Recurrence, Published

\* For Consulted: only the definitions that the endorser read.
\* @type: $tx => Set($key);
ConsultedByReads(tx) == KeysRead(tx, "get") \cup {Config}
=============================================================================
