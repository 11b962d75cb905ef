[(string) (raw_string) (heredoc_body) (comment)] @literal

(function_definition name: (_) @name) @function
(variable_assignment name: (variable_name) @name) @variable
(declaration_command (variable_assignment name: (variable_name) @name)) @variable
