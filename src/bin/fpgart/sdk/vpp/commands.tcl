# Runs a script for Vitis HLS. Each of that tool's commands is noted in a file, which `tcl.rs` reads.
# A step, such as C simulation, is carried out at once, since the script may go on to read its results.

lassign $argv fpgart_notes fpgart_stepper argv0
set argv [lrange $argv 3 end]
set argc [llength $argv]

proc version {args} { return $::env(FPGART_RELEASE) }
proc quit {args} { exit {*}$args }

# Each returns what the script has set last.
foreach {fpgart_getter fpgart_setter} {
    get_project open_project get_solution open_solution get_top set_top get_part set_part
} {
    set fpgart_last($fpgart_setter) ""
    proc $fpgart_getter {args} "return \$::fpgart_last($fpgart_setter)"
}

rename unknown fpgart_unknown
proc unknown {args} {
    set name [lindex $args 0]
    if {![regexp {^((open|close|delete|config|set|create)_\w+|(add|remove)_files?|\w+_design)$} $name]} {
        return [uplevel 1 [list fpgart_unknown {*}$args]]
    }
    set words [regsub -all {(^| )-(reset|(flow_target|tool) \S+)} [lrange $args 1 end] ""]
    set ::fpgart_last($name) [lindex $words 0]
    set notes [open $::fpgart_notes a]
    puts -nonewline $notes "[pwd]\x1f[join $args \x1f]\x1e"
    close $notes
    if {[string match *_design $name] && $::fpgart_stepper ne ""} {
        flush stdout
        if {[catch {exec $::fpgart_stepper --step $::fpgart_notes <@stdin >@stdout 2>@stderr}]} {
            lassign $::errorCode kind - signal
            error "$name has failed[expr {$kind eq "CHILDKILLED" ? " with $signal" : ""}]"
        }
    }
}

if {[catch {source $argv0} why] == 1} {
    puts stderr "error: $argv0: $why"
    exit 1
}
