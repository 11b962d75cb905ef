[(string) (regex) (heredoc_body) (string_array) (symbol_array) (subshell) (comment)] @literal

((call !receiver method: (_) @_call arguments: (_ . (string) @name)) @import
  (#match? @_call "^(require|require_relative)$"))
((call !receiver method: (_) @_call arguments: (_ . (string) @name)) @variable
  (#match? @_call "^gem$"))

(module name: (_) @name) @module
(module body: (_) @members) @about
(class name: (_) @name) @class
(class body: (_) @members) @about
(singleton_class body: (_) @members) @group
(method name: (_) @name) @function
(singleton_method object: (_) @signature name: (_) @name) @function
(assignment left: (constant) @name) @const

((call !receiver method: (_) @_call arguments: (_ (simple_symbol) @name)) @field
  (#match? @_call "^(attr_reader|attr_accessor|has_many|has_one|belongs_to|scope|let)$"))
((identifier) @label (#match? @label "^(private|protected|public|module_function)$"))

((call method: (_) @_call arguments: (_ . (_) @name) block: (_)) @test
  (#match? @_call "^(describe|context|it|test)$"))
((call method: (_) @_call block: (do_block body: (_) @members)) @about
  (#match? @_call "^(describe|context)$"))
