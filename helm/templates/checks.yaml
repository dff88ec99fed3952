{{- with include "investigator.problems" . | trim }}
{{- fail (printf "these values cannot work:\n%s" .) }}
{{- end }}
